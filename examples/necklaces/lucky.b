% Synthetic. A necklace is lucky if a red bead touches a blue one.
:- modeh(1, lucky(+necklace)).
:- modeb(*, bead(+necklace, -bead)).
:- modeb(1, colour(+bead, #colour)).
:- modeb(*, touches(+bead, -bead)).
:- determination(lucky/1, bead/2).
:- determination(lucky/1, colour/2).
:- determination(lucky/1, touches/2).
:- discontiguous bead/2, colour/2, next/2.

touches(A, B) :- next(A, B) ; next(B, A).

bead(n1, b1_0). colour(b1_0, white). bead(n1, b1_1). colour(b1_1, red). bead(n1, b1_2). colour(b1_2, white). bead(n1, b1_3). colour(b1_3, white). next(b1_0, b1_1). next(b1_1, b1_2). next(b1_2, b1_3).
bead(n2, b2_0). colour(b2_0, blue). bead(n2, b2_1). colour(b2_1, blue). bead(n2, b2_2). colour(b2_2, white). next(b2_0, b2_1). next(b2_1, b2_2).
bead(n3, b3_0). colour(b3_0, blue). bead(n3, b3_1). colour(b3_1, red). bead(n3, b3_2). colour(b3_2, red). next(b3_0, b3_1). next(b3_1, b3_2).
bead(n4, b4_0). colour(b4_0, blue). bead(n4, b4_1). colour(b4_1, blue). bead(n4, b4_2). colour(b4_2, green). bead(n4, b4_3). colour(b4_3, red). next(b4_0, b4_1). next(b4_1, b4_2). next(b4_2, b4_3).
bead(n5, b5_0). colour(b5_0, red). bead(n5, b5_1). colour(b5_1, white). bead(n5, b5_2). colour(b5_2, blue). next(b5_0, b5_1). next(b5_1, b5_2).
bead(n6, b6_0). colour(b6_0, red). bead(n6, b6_1). colour(b6_1, blue). bead(n6, b6_2). colour(b6_2, blue). bead(n6, b6_3). colour(b6_3, blue). next(b6_0, b6_1). next(b6_1, b6_2). next(b6_2, b6_3).
bead(n7, b7_0). colour(b7_0, blue). bead(n7, b7_1). colour(b7_1, green). bead(n7, b7_2). colour(b7_2, green). next(b7_0, b7_1). next(b7_1, b7_2).
bead(n8, b8_0). colour(b8_0, blue). bead(n8, b8_1). colour(b8_1, blue). bead(n8, b8_2). colour(b8_2, red). bead(n8, b8_3). colour(b8_3, red). next(b8_0, b8_1). next(b8_1, b8_2). next(b8_2, b8_3).
bead(n9, b9_0). colour(b9_0, blue). bead(n9, b9_1). colour(b9_1, blue). bead(n9, b9_2). colour(b9_2, blue). next(b9_0, b9_1). next(b9_1, b9_2).
bead(n10, b10_0). colour(b10_0, red). bead(n10, b10_1). colour(b10_1, blue). bead(n10, b10_2). colour(b10_2, green). bead(n10, b10_3). colour(b10_3, white). next(b10_0, b10_1). next(b10_1, b10_2). next(b10_2, b10_3).
bead(n11, b11_0). colour(b11_0, blue). bead(n11, b11_1). colour(b11_1, white). bead(n11, b11_2). colour(b11_2, blue). next(b11_0, b11_1). next(b11_1, b11_2).
bead(n12, b12_0). colour(b12_0, red). bead(n12, b12_1). colour(b12_1, red). bead(n12, b12_2). colour(b12_2, red). bead(n12, b12_3). colour(b12_3, blue). next(b12_0, b12_1). next(b12_1, b12_2). next(b12_2, b12_3).
bead(n13, b13_0). colour(b13_0, blue). bead(n13, b13_1). colour(b13_1, red). bead(n13, b13_2). colour(b13_2, red). next(b13_0, b13_1). next(b13_1, b13_2).
bead(n14, b14_0). colour(b14_0, red). bead(n14, b14_1). colour(b14_1, green). bead(n14, b14_2). colour(b14_2, green). bead(n14, b14_3). colour(b14_3, red). next(b14_0, b14_1). next(b14_1, b14_2). next(b14_2, b14_3).
bead(n15, b15_0). colour(b15_0, red). bead(n15, b15_1). colour(b15_1, red). bead(n15, b15_2). colour(b15_2, red). bead(n15, b15_3). colour(b15_3, red). next(b15_0, b15_1). next(b15_1, b15_2). next(b15_2, b15_3).
bead(n16, b16_0). colour(b16_0, white). bead(n16, b16_1). colour(b16_1, red). bead(n16, b16_2). colour(b16_2, blue). bead(n16, b16_3). colour(b16_3, blue). next(b16_0, b16_1). next(b16_1, b16_2). next(b16_2, b16_3).
bead(n17, b17_0). colour(b17_0, white). bead(n17, b17_1). colour(b17_1, blue). bead(n17, b17_2). colour(b17_2, red). bead(n17, b17_3). colour(b17_3, red). next(b17_0, b17_1). next(b17_1, b17_2). next(b17_2, b17_3).
bead(n18, b18_0). colour(b18_0, white). bead(n18, b18_1). colour(b18_1, red). bead(n18, b18_2). colour(b18_2, blue). next(b18_0, b18_1). next(b18_1, b18_2).
bead(n19, b19_0). colour(b19_0, green). bead(n19, b19_1). colour(b19_1, blue). bead(n19, b19_2). colour(b19_2, red). next(b19_0, b19_1). next(b19_1, b19_2).
bead(n20, b20_0). colour(b20_0, green). bead(n20, b20_1). colour(b20_1, red). bead(n20, b20_2). colour(b20_2, blue). bead(n20, b20_3). colour(b20_3, red). next(b20_0, b20_1). next(b20_1, b20_2). next(b20_2, b20_3).
bead(n21, b21_0). colour(b21_0, green). bead(n21, b21_1). colour(b21_1, blue). bead(n21, b21_2). colour(b21_2, red). next(b21_0, b21_1). next(b21_1, b21_2).
bead(n22, b22_0). colour(b22_0, blue). bead(n22, b22_1). colour(b22_1, red). bead(n22, b22_2). colour(b22_2, green). next(b22_0, b22_1). next(b22_1, b22_2).
bead(n23, b23_0). colour(b23_0, green). bead(n23, b23_1). colour(b23_1, red). bead(n23, b23_2). colour(b23_2, blue). bead(n23, b23_3). colour(b23_3, red). next(b23_0, b23_1). next(b23_1, b23_2). next(b23_2, b23_3).
bead(n24, b24_0). colour(b24_0, red). bead(n24, b24_1). colour(b24_1, red). bead(n24, b24_2). colour(b24_2, blue). bead(n24, b24_3). colour(b24_3, red). next(b24_0, b24_1). next(b24_1, b24_2). next(b24_2, b24_3).
bead(n25, b25_0). colour(b25_0, red). bead(n25, b25_1). colour(b25_1, green). bead(n25, b25_2). colour(b25_2, green). next(b25_0, b25_1). next(b25_1, b25_2).
bead(n26, b26_0). colour(b26_0, blue). bead(n26, b26_1). colour(b26_1, red). bead(n26, b26_2). colour(b26_2, red). bead(n26, b26_3). colour(b26_3, white). next(b26_0, b26_1). next(b26_1, b26_2). next(b26_2, b26_3).
bead(n27, b27_0). colour(b27_0, red). bead(n27, b27_1). colour(b27_1, white). bead(n27, b27_2). colour(b27_2, red). next(b27_0, b27_1). next(b27_1, b27_2).
bead(n28, b28_0). colour(b28_0, blue). bead(n28, b28_1). colour(b28_1, red). bead(n28, b28_2). colour(b28_2, white). bead(n28, b28_3). colour(b28_3, blue). next(b28_0, b28_1). next(b28_1, b28_2). next(b28_2, b28_3).
bead(n29, b29_0). colour(b29_0, blue). bead(n29, b29_1). colour(b29_1, blue). bead(n29, b29_2). colour(b29_2, white). bead(n29, b29_3). colour(b29_3, red). next(b29_0, b29_1). next(b29_1, b29_2). next(b29_2, b29_3).
bead(n30, b30_0). colour(b30_0, green). bead(n30, b30_1). colour(b30_1, green). bead(n30, b30_2). colour(b30_2, blue). next(b30_0, b30_1). next(b30_1, b30_2).
bead(n31, b31_0). colour(b31_0, blue). bead(n31, b31_1). colour(b31_1, white). bead(n31, b31_2). colour(b31_2, green). next(b31_0, b31_1). next(b31_1, b31_2).
bead(n32, b32_0). colour(b32_0, red). bead(n32, b32_1). colour(b32_1, blue). bead(n32, b32_2). colour(b32_2, white). bead(n32, b32_3). colour(b32_3, blue). next(b32_0, b32_1). next(b32_1, b32_2). next(b32_2, b32_3).
bead(n33, b33_0). colour(b33_0, red). bead(n33, b33_1). colour(b33_1, white). bead(n33, b33_2). colour(b33_2, red). next(b33_0, b33_1). next(b33_1, b33_2).
bead(n34, b34_0). colour(b34_0, red). bead(n34, b34_1). colour(b34_1, blue). bead(n34, b34_2). colour(b34_2, blue). bead(n34, b34_3). colour(b34_3, white). next(b34_0, b34_1). next(b34_1, b34_2). next(b34_2, b34_3).
bead(n35, b35_0). colour(b35_0, white). bead(n35, b35_1). colour(b35_1, blue). bead(n35, b35_2). colour(b35_2, red). next(b35_0, b35_1). next(b35_1, b35_2).
bead(n36, b36_0). colour(b36_0, blue). bead(n36, b36_1). colour(b36_1, red). bead(n36, b36_2). colour(b36_2, blue). next(b36_0, b36_1). next(b36_1, b36_2).
bead(n37, b37_0). colour(b37_0, blue). bead(n37, b37_1). colour(b37_1, red). bead(n37, b37_2). colour(b37_2, blue). next(b37_0, b37_1). next(b37_1, b37_2).
bead(n38, b38_0). colour(b38_0, green). bead(n38, b38_1). colour(b38_1, blue). bead(n38, b38_2). colour(b38_2, green). bead(n38, b38_3). colour(b38_3, blue). next(b38_0, b38_1). next(b38_1, b38_2). next(b38_2, b38_3).
bead(n39, b39_0). colour(b39_0, white). bead(n39, b39_1). colour(b39_1, white). bead(n39, b39_2). colour(b39_2, red). bead(n39, b39_3). colour(b39_3, blue). next(b39_0, b39_1). next(b39_1, b39_2). next(b39_2, b39_3).
bead(n40, b40_0). colour(b40_0, red). bead(n40, b40_1). colour(b40_1, blue). bead(n40, b40_2). colour(b40_2, blue). bead(n40, b40_3). colour(b40_3, blue). next(b40_0, b40_1). next(b40_1, b40_2). next(b40_2, b40_3).
bead(n41, b41_0). colour(b41_0, blue). bead(n41, b41_1). colour(b41_1, green). bead(n41, b41_2). colour(b41_2, blue). next(b41_0, b41_1). next(b41_1, b41_2).
bead(n42, b42_0). colour(b42_0, red). bead(n42, b42_1). colour(b42_1, blue). bead(n42, b42_2). colour(b42_2, red). bead(n42, b42_3). colour(b42_3, blue). next(b42_0, b42_1). next(b42_1, b42_2). next(b42_2, b42_3).
bead(n43, b43_0). colour(b43_0, green). bead(n43, b43_1). colour(b43_1, green). bead(n43, b43_2). colour(b43_2, green). bead(n43, b43_3). colour(b43_3, red). next(b43_0, b43_1). next(b43_1, b43_2). next(b43_2, b43_3).
bead(n44, b44_0). colour(b44_0, red). bead(n44, b44_1). colour(b44_1, white). bead(n44, b44_2). colour(b44_2, green). next(b44_0, b44_1). next(b44_1, b44_2).
bead(n45, b45_0). colour(b45_0, red). bead(n45, b45_1). colour(b45_1, red). bead(n45, b45_2). colour(b45_2, green). next(b45_0, b45_1). next(b45_1, b45_2).
bead(n46, b46_0). colour(b46_0, blue). bead(n46, b46_1). colour(b46_1, red). bead(n46, b46_2). colour(b46_2, white). bead(n46, b46_3). colour(b46_3, white). next(b46_0, b46_1). next(b46_1, b46_2). next(b46_2, b46_3).
bead(n47, b47_0). colour(b47_0, red). bead(n47, b47_1). colour(b47_1, white). bead(n47, b47_2). colour(b47_2, blue). bead(n47, b47_3). colour(b47_3, green). next(b47_0, b47_1). next(b47_1, b47_2). next(b47_2, b47_3).
bead(n48, b48_0). colour(b48_0, blue). bead(n48, b48_1). colour(b48_1, green). bead(n48, b48_2). colour(b48_2, red). next(b48_0, b48_1). next(b48_1, b48_2).
bead(n49, b49_0). colour(b49_0, white). bead(n49, b49_1). colour(b49_1, red). bead(n49, b49_2). colour(b49_2, blue). bead(n49, b49_3). colour(b49_3, red). next(b49_0, b49_1). next(b49_1, b49_2). next(b49_2, b49_3).
bead(n50, b50_0). colour(b50_0, red). bead(n50, b50_1). colour(b50_1, red). bead(n50, b50_2). colour(b50_2, white). bead(n50, b50_3). colour(b50_3, red). next(b50_0, b50_1). next(b50_1, b50_2). next(b50_2, b50_3).
bead(n51, b51_0). colour(b51_0, red). bead(n51, b51_1). colour(b51_1, blue). bead(n51, b51_2). colour(b51_2, white). bead(n51, b51_3). colour(b51_3, blue). next(b51_0, b51_1). next(b51_1, b51_2). next(b51_2, b51_3).
bead(n52, b52_0). colour(b52_0, red). bead(n52, b52_1). colour(b52_1, green). bead(n52, b52_2). colour(b52_2, blue). bead(n52, b52_3). colour(b52_3, green). next(b52_0, b52_1). next(b52_1, b52_2). next(b52_2, b52_3).
bead(n53, b53_0). colour(b53_0, blue). bead(n53, b53_1). colour(b53_1, red). bead(n53, b53_2). colour(b53_2, blue). next(b53_0, b53_1). next(b53_1, b53_2).
bead(n54, b54_0). colour(b54_0, white). bead(n54, b54_1). colour(b54_1, red). bead(n54, b54_2). colour(b54_2, white). bead(n54, b54_3). colour(b54_3, white). next(b54_0, b54_1). next(b54_1, b54_2). next(b54_2, b54_3).
bead(n55, b55_0). colour(b55_0, blue). bead(n55, b55_1). colour(b55_1, green). bead(n55, b55_2). colour(b55_2, green). bead(n55, b55_3). colour(b55_3, green). next(b55_0, b55_1). next(b55_1, b55_2). next(b55_2, b55_3).
bead(n56, b56_0). colour(b56_0, red). bead(n56, b56_1). colour(b56_1, green). bead(n56, b56_2). colour(b56_2, green). bead(n56, b56_3). colour(b56_3, white). next(b56_0, b56_1). next(b56_1, b56_2). next(b56_2, b56_3).
bead(n57, b57_0). colour(b57_0, white). bead(n57, b57_1). colour(b57_1, red). bead(n57, b57_2). colour(b57_2, blue). bead(n57, b57_3). colour(b57_3, blue). next(b57_0, b57_1). next(b57_1, b57_2). next(b57_2, b57_3).
bead(n58, b58_0). colour(b58_0, green). bead(n58, b58_1). colour(b58_1, white). bead(n58, b58_2). colour(b58_2, blue). bead(n58, b58_3). colour(b58_3, blue). next(b58_0, b58_1). next(b58_1, b58_2). next(b58_2, b58_3).
bead(n59, b59_0). colour(b59_0, white). bead(n59, b59_1). colour(b59_1, white). bead(n59, b59_2). colour(b59_2, red). next(b59_0, b59_1). next(b59_1, b59_2).
bead(n60, b60_0). colour(b60_0, blue). bead(n60, b60_1). colour(b60_1, blue). bead(n60, b60_2). colour(b60_2, red). bead(n60, b60_3). colour(b60_3, blue). next(b60_0, b60_1). next(b60_1, b60_2). next(b60_2, b60_3).
bead(n61, b61_0). colour(b61_0, red). bead(n61, b61_1). colour(b61_1, blue). bead(n61, b61_2). colour(b61_2, blue). next(b61_0, b61_1). next(b61_1, b61_2).
bead(n62, b62_0). colour(b62_0, green). bead(n62, b62_1). colour(b62_1, red). bead(n62, b62_2). colour(b62_2, blue). next(b62_0, b62_1). next(b62_1, b62_2).
bead(n63, b63_0). colour(b63_0, red). bead(n63, b63_1). colour(b63_1, blue). bead(n63, b63_2). colour(b63_2, white). bead(n63, b63_3). colour(b63_3, green). next(b63_0, b63_1). next(b63_1, b63_2). next(b63_2, b63_3).
bead(n64, b64_0). colour(b64_0, green). bead(n64, b64_1). colour(b64_1, blue). bead(n64, b64_2). colour(b64_2, blue). next(b64_0, b64_1). next(b64_1, b64_2).
bead(n65, b65_0). colour(b65_0, red). bead(n65, b65_1). colour(b65_1, red). bead(n65, b65_2). colour(b65_2, blue). bead(n65, b65_3). colour(b65_3, red). next(b65_0, b65_1). next(b65_1, b65_2). next(b65_2, b65_3).
bead(n66, b66_0). colour(b66_0, red). bead(n66, b66_1). colour(b66_1, white). bead(n66, b66_2). colour(b66_2, green). bead(n66, b66_3). colour(b66_3, red). next(b66_0, b66_1). next(b66_1, b66_2). next(b66_2, b66_3).
bead(n67, b67_0). colour(b67_0, green). bead(n67, b67_1). colour(b67_1, green). bead(n67, b67_2). colour(b67_2, red). next(b67_0, b67_1). next(b67_1, b67_2).
bead(n68, b68_0). colour(b68_0, red). bead(n68, b68_1). colour(b68_1, green). bead(n68, b68_2). colour(b68_2, green). next(b68_0, b68_1). next(b68_1, b68_2).
bead(n69, b69_0). colour(b69_0, green). bead(n69, b69_1). colour(b69_1, red). bead(n69, b69_2). colour(b69_2, red). bead(n69, b69_3). colour(b69_3, blue). next(b69_0, b69_1). next(b69_1, b69_2). next(b69_2, b69_3).
bead(n70, b70_0). colour(b70_0, blue). bead(n70, b70_1). colour(b70_1, green). bead(n70, b70_2). colour(b70_2, white). bead(n70, b70_3). colour(b70_3, green). next(b70_0, b70_1). next(b70_1, b70_2). next(b70_2, b70_3).
bead(n71, b71_0). colour(b71_0, blue). bead(n71, b71_1). colour(b71_1, blue). bead(n71, b71_2). colour(b71_2, blue). bead(n71, b71_3). colour(b71_3, green). next(b71_0, b71_1). next(b71_1, b71_2). next(b71_2, b71_3).
bead(n72, b72_0). colour(b72_0, green). bead(n72, b72_1). colour(b72_1, blue). bead(n72, b72_2). colour(b72_2, blue). bead(n72, b72_3). colour(b72_3, blue). next(b72_0, b72_1). next(b72_1, b72_2). next(b72_2, b72_3).
bead(n73, b73_0). colour(b73_0, red). bead(n73, b73_1). colour(b73_1, white). bead(n73, b73_2). colour(b73_2, red). next(b73_0, b73_1). next(b73_1, b73_2).
bead(n74, b74_0). colour(b74_0, red). bead(n74, b74_1). colour(b74_1, red). bead(n74, b74_2). colour(b74_2, green). bead(n74, b74_3). colour(b74_3, green). next(b74_0, b74_1). next(b74_1, b74_2). next(b74_2, b74_3).
bead(n75, b75_0). colour(b75_0, red). bead(n75, b75_1). colour(b75_1, white). bead(n75, b75_2). colour(b75_2, green). next(b75_0, b75_1). next(b75_1, b75_2).
bead(n76, b76_0). colour(b76_0, blue). bead(n76, b76_1). colour(b76_1, blue). bead(n76, b76_2). colour(b76_2, blue). bead(n76, b76_3). colour(b76_3, blue). next(b76_0, b76_1). next(b76_1, b76_2). next(b76_2, b76_3).
bead(n77, b77_0). colour(b77_0, blue). bead(n77, b77_1). colour(b77_1, white). bead(n77, b77_2). colour(b77_2, blue). bead(n77, b77_3). colour(b77_3, blue). next(b77_0, b77_1). next(b77_1, b77_2). next(b77_2, b77_3).
bead(n78, b78_0). colour(b78_0, green). bead(n78, b78_1). colour(b78_1, green). bead(n78, b78_2). colour(b78_2, red). next(b78_0, b78_1). next(b78_1, b78_2).
bead(n79, b79_0). colour(b79_0, blue). bead(n79, b79_1). colour(b79_1, red). bead(n79, b79_2). colour(b79_2, blue). bead(n79, b79_3). colour(b79_3, red). next(b79_0, b79_1). next(b79_1, b79_2). next(b79_2, b79_3).
bead(n80, b80_0). colour(b80_0, red). bead(n80, b80_1). colour(b80_1, blue). bead(n80, b80_2). colour(b80_2, red). bead(n80, b80_3). colour(b80_3, blue). next(b80_0, b80_1). next(b80_1, b80_2). next(b80_2, b80_3).
