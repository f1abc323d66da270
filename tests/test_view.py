import http.client
from urllib.parse import urlsplit

import shapely

from tests.command import fails, ok
from tests.maps import browser_page, layer, served, wait_until_drawn

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_page_opens_on_the_data_and_answers_a_click_with_text():
    shapes = [shapely.box(10, 50, 10.1, 50.1), shapely.LineString([(10, 49.9), (10.1, 49.9)]), shapely.Point(10, 50.2)]
    source = layer(shapes, **{"<b>name": [MARKUP, "road", "well"]})
    ok(f"tiles {source} out.pmtiles --layer-name '{MARKUP}' --attribution '{MARKUP}'")
    with served("out.pmtiles") as url, browser_page() as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        wait_until_drawn(page)
        drawn = page.evaluate("() => window.map.queryRenderedFeatures().map((one) => one.properties.n)")
        assert set(drawn) == {0, 1, 2} and page.evaluate("() => window.map.getZoom()") > 7
        page.mouse.click(400, 300)
        assert page.inner_text(".properties table").split("\n") == ["n\t0", f"<b>name\t{MARKUP}"]
        assert page.inner_text("footer") == page.inner_text("label").strip() == page.title() == MARKUP
        assert page.locator("img, b").count() == 0
        assert all(address.removeprefix("blob:").startswith(url) for address in asked)


def test_an_archive_without_low_zooms_opens_on_a_feature():
    ok(f"tiles {layer(['POINT(10 50)', 'POINT(-70 -30)'])} out.pmtiles --min-zoom 9")
    with served("out.pmtiles") as url, browser_page() as page:
        page.goto(url)
        wait_until_drawn(page)
        assert page.evaluate("() => window.map.queryRenderedFeatures().length") == 1


def test_nothing_else_is_served():
    ok(f"tiles {layer(['POINT(10 50)'])} out.pmtiles")
    with served("out.pmtiles") as url:

        def status(path, method="GET", **headers):
            connection = http.client.HTTPConnection(urlsplit(url).netloc)
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

        assert urlsplit(url).hostname == "127.0.0.1"
        assert [status(f"/tiles/{tile}") for tile in ["1/1/0", "1/0/0", "1/9/9", "200/0/0"]] == [200, 204, 204, 204]
        assert {status(path) for path in ["/in.parquet", "/../in.parquet", "/tiles/../in.parquet", "/tiles/"]} == {404}
        assert (status("/", Host="example.org"), status("/", "PUT")) == (403, 405)
        fails(f"view out.pmtiles --port {urlsplit(url).port}", "--port")
    fails("view in.parquet", "not a PMTiles archive")
