//! Serves one page and one archive, on loopback.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use marquet::{Cancel, Error, ErrorKind, Result, Tileset};
use tiny_http::{Header, Method, Request, Response, Server};

/// As many as a browser asks for at once.
const THREADS: usize = 6;
/// The page may load nothing from elsewhere. MapLibre starts its workers from a blob.
const POLICY: &str =
    "default-src 'self'; img-src 'self' data: blob:; worker-src blob:; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";
/// Each with its path, media type and encoding.
const FILES: [(&str, &str, Option<&str>, &[u8]); 5] = [
    ("/", "text/html; charset=utf-8", None, include_bytes!("page.html")),
    ("/page.js", SCRIPT, None, include_bytes!("page.js")),
    ("/page.css", STYLE, None, include_bytes!("page.css")),
    ("/maplibre-gl.js", SCRIPT, Some("gzip"), include_bytes!("maplibre/maplibre-gl.js.gz")),
    ("/maplibre-gl.css", STYLE, Some("gzip"), include_bytes!("maplibre/maplibre-gl.css.gz")),
];

pub struct Viewer {
    tileset: Tileset,
    server: Server,
    address: SocketAddr,
}

/// A status, a media type, an encoding and a body.
type Answer<'a> = (u16, &'a str, Option<&'a str>, Vec<u8>);

fn plain(status: u16, text: impl ToString) -> Answer<'static> {
    (status, TEXT, None, text.to_string().into())
}

impl Viewer {
    pub fn new(tileset: Tileset, port: u16) -> Result<Self> {
        if tileset.info().tile_type != "mvt" {
            return Err(Error::data(format!(
                "the archive holds {} tiles, not vector tiles",
                tileset.info().tile_type
            )));
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Error::new(ErrorKind::Io, format!("port {port} cannot be used: {error}"))
                .with_hint("Give another --port")
        })?;
        let address = listener.local_addr()?;
        Ok(Self { tileset, address, server: Server::from_listener(listener, None).map_err(Error::internal)? })
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    pub fn serve_until(&self, stopped: &Cancel) {
        let serve = || {
            while !stopped.is_cancelled() {
                if let Ok(Some(request)) = self.server.recv_timeout(Cancel::POLL) {
                    self.respond(request);
                }
            }
        };
        std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(serve))));
    }

    fn respond(&self, request: Request) {
        let (status, media_type, encoding, body) = self.answer(&request);
        let always = [
            ("Content-Type", media_type),
            ("Content-Security-Policy", POLICY),
            ("X-Content-Type-Options", "nosniff"),
            ("Cache-Control", "no-store"),
        ];
        let headers = always.into_iter().chain(encoding.map(|encoding| ("Content-Encoding", encoding)));
        let headers = headers.filter_map(|(name, value)| Header::from_bytes(name, value).ok());
        // A map that has moved on no longer waits for its tiles.
        request
            .respond(headers.fold(Response::from_data(body).with_status_code(status), Response::with_header))
            .ok();
    }

    fn answer(&self, request: &Request) -> Answer<'_> {
        let host = request.headers().iter().find(|header| header.field.equiv("Host"));
        let name = host.and_then(|host| host.value.as_str().split(':').next());
        // Otherwise a site could point its own name at this machine, and read the archive.
        if !matches!(name, Some("127.0.0.1" | "localhost")) {
            return plain(403, "this server answers only as 127.0.0.1 or localhost");
        }
        if !matches!(request.method(), Method::Get | Method::Head) {
            return plain(405, "this server only serves");
        }
        let (path, info) = (request.url().split('?').next().unwrap_or_default(), self.tileset.info());
        if let Some((_, media_type, encoding, bytes)) = FILES.iter().find(|file| file.0 == path) {
            return (200, media_type, *encoding, bytes.to_vec());
        }
        if path == "/archive.json" {
            return (200, "application/json", None, serde_json::json!(info).to_string().into());
        }
        let Some((zoom, x, y)) = tile_of(path) else { return plain(404, "there is no such page") };
        let encoding = match info.compression {
            "brotli" => Some("br"),
            name => Some(name).filter(|name| matches!(*name, "gzip" | "zstd")),
        };
        match self.tileset.tile(zoom, x, y) {
            Ok(Some(bytes)) => (200, "application/vnd.mapbox-vector-tile", encoding, bytes.into()),
            Ok(None) => plain(204, ""),
            Err(error) => plain(500, error),
        }
    }
}

fn tile_of(path: &str) -> Option<(u8, u32, u32)> {
    let (zoom, rest) = path.strip_prefix("/tiles/")?.split_once('/')?;
    let (x, y) = rest.split_once('/')?;
    Some((zoom.parse().ok()?, x.parse().ok()?, y.parse().ok()?))
}
