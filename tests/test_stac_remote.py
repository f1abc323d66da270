"""Static catalogs and API searches, on loopback servers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import converted, fails, notes, ok, run, write
from tests.documents import assert_equal, back, collection, item, lines
from tests.test_stac import extension, footer

ITEMS = [item(number, {"n": number}) for number in range(45)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, text = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        request = SimpleNamespace(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers=self.headers,
            body=text and json.loads(text),
        )
        self.server.requests.append(request)
        answer = self.server.routes.get(url.path, 404)
        answer = answer(request) if callable(answer) else answer
        content = json.dumps(answer).encode()
        self.send_response(answer if isinstance(answer, int) else 302 if str(answer).startswith("http") else 200)
        self.send_header("location", answer if isinstance(answer, str) else "")
        self.send_header("content-length", len(content) + 1000 * (answer == "cut"))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """Starts a server. A route gives JSON, a status, a URL to redirect to, "cut", or a function for one of those."""
    servers = []

    def start(routes):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.routes, server.requests, server.url = routes, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def pages(request):
    """Pages of ten. A POST is continued by a merged body, and a GET by a relative link."""
    start = int((request.body or request.query).get("token", 0))
    link = {"href": f"search?token={start + 10}"}
    if request.method == "POST":
        link = {
            "href": "search",
            "method": "POST",
            "body": {"token": start + 10},
            "merge": True,
            "headers": {"x-page": "2"},
        }
    links = [link | {"rel": "next"}] if start + 10 < len(ITEMS) else []
    return {"type": "FeatureCollection", "links": links, "features": ITEMS[start : start + 10], "numberMatched": 3}


def catalog(links):
    return {
        "type": "Catalog",
        "stac_version": "1.0.0",
        "id": "root",
        "links": [{"rel": rel, "href": href} for rel, href in links],
    }


def test_a_get_search_follows_its_pages(serve):
    api = serve({"/search": pages})
    flags = "--search datetime=2024-01-01T00:00:00Z/.. --bbox -10,-10,170,10 --header X-Key=secret"
    assert converted(f"'{api.url}/search?collections=c,d'", flags)[1]["requests"] == 5
    assert_equal(back("out.parquet"), ITEMS)
    asked = {"collections": "c,d", "datetime": "2024-01-01T00:00:00Z/..", "bbox": "-10,-10,170,10", "limit": "100"}
    assert [request.query for request in api.requests[:2]] == [asked, {"token": "10"}]
    assert {(request.method, request.headers["x-key"]) for request in api.requests} == {("GET", "secret")}


def test_a_post_search_merges_its_next_links(serve):
    api = serve({"/search": pages})
    flags = """--intersects 'POLYGON ((0 0, 30.5 0, 30.5 5, 0 5, 0 0))'"""
    flags += """ --search 'query={"n": {"lt": 99}}' --search filter=n\\>1"""
    assert converted(f"'{api.url}/search?collections=c,d&key=k'", flags)[0]["n"].to_pylist() == list(range(31))
    first, last = api.requests[0], api.requests[-1]
    assert first.query == {"key": "k"} and first.body["intersects"]["type"] == "Polygon" and "bbox" not in first.body
    assert first.body["collections"] == ["c", "d"] and first.body["query"] == {"n": {"lt": 99}}
    assert last.body == first.body | {"token": 40} and last.headers["x-page"] == "2"


def test_a_root_leads_to_its_search_and_a_server_without_post_gets_a_box(serve):
    api = serve({"/": catalog([("search", "/search"), ("child", "/never")])})
    api.routes["/search"] = lambda request: 405 if request.method == "POST" else pages(request)
    assert converted(api.url, "--search collections=c --intersects 'POINT (3 0)'")[0]["n"].to_pylist() == [2, 3]
    assert {"collections": "c", "bbox": "3,0,3,0", "limit": "100"} in [request.query for request in api.requests]


@pytest.mark.parametrize(
    ("flags", "first", "most_requests"), [("", 0, 2), ("--bbox 2.5,0,100,5", 2, 3), ("--where 'n > 4'", 5, 3)]
)
def test_a_limit_is_a_total(serve, flags, first, most_requests):
    api = serve({"/search": pages})
    assert converted(f"{api.url}/search", f"--limit 12 {flags}")[0]["n"].to_pylist() == list(range(first, first + 12))
    assert len(api.requests) <= most_requests


def test_a_failure_in_mid_stream_is_retried_or_publishes_nothing(serve):
    troubles = [503, "cut", 429]
    api = serve(
        {
            "/search": lambda request: (
                troubles.pop() if troubles and request.query.get("token") == "20" else pages(request)
            )
        }
    )
    assert converted(f"{api.url}/search")[0].num_rows == 45 and not troubles
    for trouble, cause in [(500, "500"), (403, "--header"), ("cut", "kept failing")]:
        troubles = [trouble] * 20
        message = fails(f"convert '{api.url}/search?key=secret' out.parquet --overwrite --header A=secret", cause)
        assert "secret" not in message and pq.read_metadata("out.parquet").num_rows == 45


def test_repeated_pages_and_items_and_no_items(serve):
    page = {"type": "FeatureCollection", "features": ITEMS[:3], "links": [{"rel": "next", "href": "search?again"}]}
    api = serve({"/search": page, "/collections/c/items": {"type": "FeatureCollection", "features": []}})
    table, summary = converted(f"{api.url}/search")
    assert table.num_rows == 3 and {"paging_loop", "repeated_items"} <= notes(summary).keys()
    ok(f"convert {api.url}/collections/c/items empty.parquet --bbox 0,0,1,1")
    assert {"id", "datetime", "bbox"} <= set(pq.read_schema("empty.parquet").names)


def tree(extra=()):
    links = [{"rel": "item", "href": f"./items/{number}.json"} for number in [0, 1, 0]]
    documents = {
        "catalog.json": catalog(
            [("child", "c/collection.json"), ("child", "./catalog.json"), ("item", "loose.json"), *extra]
        ),
        "c/collection.json": collection("c", [*links, {"rel": "child", "href": "../catalog.json"}]),
    }
    return documents | {"c/items/0.json": ITEMS[0], "c/items/1.json": ITEMS[1], "loose.json": ITEMS[2]}


def test_a_catalog_that_links_in_a_circle_ends_on_any_store(serve, bucket):
    web = serve({f"/stac/{path}": document for path, document in tree().items()})
    for path, document in tree().items():
        bucket.put(f"stac/{path}", json.dumps(document))
        write(f"stac/{path}", json.dumps(document, indent=1))
    for root in [".", web.url, bucket.url]:
        converted(f"{root}/stac/catalog.json")
        assert_equal(back("out.parquet"), ITEMS[:3])
        assert list(footer("out.parquet", "stac-geoparquet")["collections"]) == ["c"]
    del web.routes["/stac/loose.json"]
    fails(f"convert {web.url}/stac/catalog.json bad.parquet", "loose.json", "404")
    fails(f"convert {web.url}/stac/catalog.json bad.parquet --search collections=c", "STAC API", code=2)


def test_a_remote_catalog_cannot_reach_local_files_or_private_buckets(serve, bucket, tmp_path):
    path = tmp_path / "work" / lines("private.json", [item(99)])
    private = bucket.put("private.json", json.dumps(item(99)))
    for href, cause in [(path.as_uri(), "local file"), (str(path), "404"), (private, "denied")]:
        web = serve({"/catalog.json": catalog([("item", href)])})
        fails(f"convert {web.url}/catalog.json out.parquet", cause)
    fails(
        f"convert {bucket.put('catalog.json', json.dumps(catalog([('item', path.as_uri())])))} out.parquet",
        "local file",
    )


def test_credentials_go_only_to_the_host_that_they_were_given_for(serve):
    other = serve(
        {"/3.json": ITEMS[3], "/4.json": ITEMS[4], "/page": {"type": "FeatureCollection", "features": ITEMS[:1]}}
    )
    web = serve(
        {f"/{path}": document for path, document in tree([("item", f"{other.url}/3.json"), ("item", "moved")]).items()}
    )
    web.routes["/moved"] = f"{other.url}/4.json"
    web.routes["/search"] = {
        "type": "FeatureCollection",
        "features": [],
        "links": [{"rel": "next", "href": f"{other.url}/page"}],
    }
    root = web.url.replace("//", "//me:secret@")
    for path, rows in [("catalog.json", 5), ("search", 1)]:
        result = run(f"convert {root}/{path}?token=secret out.parquet --overwrite --header 'X-Key: secret==' --json")
        assert json.loads(result.stdout)["rows_written"] == rows
        assert b"secret" not in result.stdout + result.stderr + str(pq.read_metadata("out.parquet").metadata).encode()
    assert all(request.headers["x-key"] == "secret==" and request.headers["authorization"] for request in web.requests)
    assert len(other.requests) == 3
    assert not any(
        request.headers["x-key"] or request.headers["authorization"] or request.query for request in other.requests
    )


def test_extensions_are_fetched_once(serve):
    web = serve({"/x/schema.json": extension("x")})
    lines(
        "in.json",
        [item(number, {"x:cover": 1}, stac_extensions=[f"{web.url}/x/schema.json"]) for number in range(9000)],
    )
    assert (
        converted("in.json", "--schema stac")[0].schema.field("x:cover").type == pa.float64() and len(web.requests) == 1
    )
    web.routes.clear()
    fails("convert in.json bad.parquet --schema stac", "404", "--schema-dir")
