"""URLs mean what they mean to the drivers, TLS verifies, and no password is shown."""

import re
from pathlib import Path

import pytest

from propsage.errors import DataError, SettingError
from propsage.sources import local_path, read, redact
from propsage.sources.databases import parse_url


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://127.0.0.1:5432/shop?user=ana@corp.com",
        "postgresql://127.0.0.1:5432/shop?user=ana@corp.com&password=a%26b+c",
        "postgresql://ana:pw@127.0.0.1:5432/shop?application_name=fit@night+1",
        "postgresql://ana%40corp:p%2Fw@127.0.0.1:1,127.0.0.1:2/shop?target_session_attrs=any",
        "postgresql://127.0.0.1,127.0.0.1:2/my%20shop",
        "postgresql://ana@[::1]:5432/shop",
        "postgresql://%2Fvar%2Frun/shop",
        "postgresql:///shop?host=/var/run&port=5",
        "postgresql://127.0.0.1:1/shop?port=2&dbname=other",
    ],
)
def test_a_url_is_parsed_as_libpq_parses_it(url):
    address = parse_url(url)
    fields = {"host": address.host, "port": address.port, "user": address.user, "password": address.password}
    settings = fields | {"dbname": address.database} | address.options
    expected = pytest.importorskip("psycopg").conninfo.conninfo_to_dict(url)
    assert {name: str(value) for name, value in settings.items() if value} == expected


def test_a_user_may_be_given_as_an_option(server):
    user = '"bo@corp.com"' if server.engine == "postgresql" else "'bo@corp.com'@'127.0.0.1'"
    server.run(f"""
        CREATE USER {user} {"PASSWORD" if server.engine == "postgresql" else "IDENTIFIED BY"} 'a&b@c';
        CREATE TABLE t (id int); GRANT SELECT ON t TO {user};
    """)
    url = server.url.replace(f"ana:{server.password}@", "") + "?user=bo@corp.com&password=a&b@c"
    assert list(read(url).frames) == ["t"]
    assert redact(url).endswith("?user=bo@corp.com&password=***")


def test_postgresql_tries_each_of_several_hosts(new_postgresql, free_port):
    database = new_postgresql()
    database.run("CREATE TABLE t (id int)")
    assert list(read(database.url.replace("@127.0.0.1:", f"@127.0.0.1:{free_port()},127.0.0.1:")).frames) == ["t"]


def test_mysql_verifies_the_certificate_and_the_host(mariadb_with_tls):
    database, folder, certify_server = mariadb_with_tls
    database.run("CREATE TABLE t (id int)")
    trusted = f"{database.url}?ssl_ca={folder}/authority.pem"
    assert list(read(trusted).frames) == ["t"]
    for options in (f"ssl_ca={folder}/stranger.pem", "ssl_mode=VERIFY_IDENTITY"):
        with pytest.raises(DataError, match="certificate verify failed"):
            read(f"{database.url}?{options}")
    with pytest.raises(DataError, match=r"absent\.pem"):
        read(f"{database.url}?ssl_ca={folder}/absent.pem")

    database.run(f"GRANT SELECT ON t TO certified@'127.0.0.1' IDENTIFIED BY '{database.password}' REQUIRE X509")
    certified = trusted.replace("ana:", "certified:")
    assert list(read(f"{certified}&ssl_cert={folder}/client.pem&ssl_key={folder}/client.key").frames) == ["t"]
    with pytest.raises(DataError, match="Access denied"):
        read(certified)

    certify_server("DNS:other.invalid")
    with pytest.raises(DataError, match="mismatch"):
        read(trusted)
    assert list(read(f"{trusted}&ssl_mode=verify_ca").frames) == ["t"]
    assert list(read(f"{database.url}?ssl_mode=required").frames) == ["t"]


def test_mysql_never_falls_back_from_tls_that_was_asked_for(new_mariadb):
    with pytest.raises(DataError, match="SSL is required"):
        read(f"{new_mariadb().url}?ssl_mode=required")


@pytest.mark.parametrize("spell", [str, Path])
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ana:hun//ter@db.example/shop",
        "mysql://ana:hun ter/@db.example:3306/shop?ssl_ca=a@b.pem",
        "mysql://ana:hun&pwd=ter@db.example/shop",
        "postgresql://db.example/shop?sslpassword=hun&ter",
        "postgresql://ana:hun@ter@db.example:port/shop",
        "oracle://ana:hun/ter@db.example/shop",
        "oracle://db.example/shop?password=hunter",
        "host=db password=hunter",
    ],
)
def test_a_url_is_no_path_and_its_password_is_not_shown(url, spell):
    with pytest.raises(SettingError, match="is a URL") as raised:
        local_path(spell(url), "The model")
    assert not re.search("hun|ter", str(raised.value))


@pytest.mark.parametrize("path", ["me@home/model", "runs/10:30@night/model", r"C:\Users\ana@corp\model", "a=b/model"])
def test_a_path_with_odd_characters_is_still_a_path(path):
    assert local_path(path, "The model") == Path(path)
