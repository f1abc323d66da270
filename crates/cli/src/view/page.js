// Whatever comes from the archive reaches the page as text, never as markup.

const COLOURS = ["#1b5e9b", "#c8531b", "#2b8a57", "#8a4fb0", "#b8860b", "#c2185b", "#00838f", "#6d4c41"];
const MOST_IN_POPUP = 5;
const CLICK_PIXELS = 3;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function show(id, text) {
  document.getElementById(id).textContent = text;
}

// Polygons come first, so that no layer's areas hide another's lines and points.
function styleLayers(layers) {
  const kinds = [
    ["Polygon", "fill", (colour) => ({ "fill-color": colour, "fill-opacity": 0.3, "fill-antialias": false })],
    ["Polygon", "line", (colour) => ({ "line-color": colour, "line-width": 0.8 })],
    ["LineString", "line", (colour) => ({ "line-color": colour, "line-width": 1 })],
    ["Point", "circle", (colour) => ({
      "circle-color": colour,
      "circle-opacity": 0.7,
      "circle-radius": ["interpolate", ["linear"], ["zoom"], 8, 2, 16, 4],
    })],
  ];
  return kinds.flatMap(([geometry, type, paint], kind) => layers.map((layer, index) => ({
    id: `${index}-${kind}`,
    type,
    source: "archive",
    "source-layer": layer.id,
    filter: ["==", "$type", geometry],
    layout: type === "line" ? { "line-cap": "round", "line-join": "round" } : {},
    paint: paint(COLOURS[index % COLOURS.length]),
  })));
}

function listLayers(map, layers, styled) {
  layers.forEach((layer, index) => {
    const box = Object.assign(element("input"), { type: "checkbox", checked: true });
    box.style.accentColor = COLOURS[index % COLOURS.length];
    box.onchange = () => styled
      .filter((own) => own["source-layer"] === layer.id)
      .forEach((own) => map.setLayoutProperty(own.id, "visibility", box.checked ? "visible" : "none"));
    document.getElementById("layers").append(element("label", box, ` ${layer.id}`));
  });
}

function describe(feature) {
  const rows = Object.entries(feature.properties)
    .map(([name, value]) => element("tr", element("th", name), element("td", String(value))));
  const title = feature.id === undefined ? feature.sourceLayer : `${feature.sourceLayer} ${feature.id}`;
  return [element("h2", title), element("table", ...rows)];
}

function answerClick(map, { point: { x, y }, lngLat }) {
  const near = map.queryRenderedFeatures([[x - CLICK_PIXELS, y - CLICK_PIXELS], [x + CLICK_PIXELS, y + CLICK_PIXELS]]);
  // A polygon is found by its fill and by its outline, and in each tile that it meets.
  const distinct = new Map(near.map((one) => [JSON.stringify([one.sourceLayer, one.id, one.properties]), one]));
  if (distinct.size > 0) {
    const content = element("div", ...[...distinct.values()].slice(0, MOST_IN_POPUP).flatMap(describe));
    content.className = "properties";
    new maplibregl.Popup({ maxWidth: "420px" }).setLngLat(lngLat).setDOMContent(content).addTo(map);
  }
}

function open(archive) {
  const { min_zoom: minzoom, max_zoom: maxzoom, center: [lon, lat] } = archive;
  const tiles = [`${location.origin}/tiles/{z}/{x}/{y}`];
  const styled = styleLayers(archive.layers);
  const hasPlace = location.hash.length > 1;
  const map = new maplibregl.Map({
    container: "map",
    hash: true,
    minZoom: minzoom || undefined,
    maxZoom: 24,
    attributionControl: false,
    style: {
      version: 8,
      sources: { archive: { type: "vector", tiles, minzoom, maxzoom } },
      layers: [{ id: "paper", type: "background", paint: { "background-color": "#f7f6f2" } }, ...styled],
    },
  });
  if (!hasPlace) {
    const whole = map.cameraForBounds(archive.bounds, { padding: 30, maxZoom: Math.max(maxzoom, 16) });
    map.jumpTo(whole && whole.zoom > minzoom ? whole : { center: [lon, lat], zoom: minzoom });
  }
  const showZoom = () => show("status", `zoom ${map.getZoom().toFixed(1)}; tiles from ${minzoom} to ${maxzoom}`);
  map.addControl(new maplibregl.NavigationControl()).addControl(new maplibregl.ScaleControl());
  map.on("zoom", showZoom);
  map.on("click", (event) => answerClick(map, event));
  map.on("error", ({ error }) => show("problem", error.message));
  showZoom();
  listLayers(map, archive.layers, styled);
  show("attribution", archive.attribution ?? "");
  document.title = archive.name ?? document.title;
  return map;
}

try {
  window.map = open(await (await fetch("archive.json")).json());
} catch (error) {
  show("problem", `The map cannot be shown: ${error.message}`);
}
