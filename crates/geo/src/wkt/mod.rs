//! WKT to ISO WKB and back, in one pass and without building a tree.

mod read;
mod write;

pub use read::wkt_to_wkb;
pub use write::wkb_to_wkt;

#[cfg(test)]
mod tests {
    use super::*;

    fn round_trip(wkt: &str) -> Result<String, String> {
        let (mut wkb, mut text) = (Vec::new(), String::new());
        wkt_to_wkb(wkt, &mut wkb)?;
        wkb_to_wkt(&wkb, &mut text).map_err(|error| error.to_string())?;
        Ok(text)
    }

    #[test]
    fn empty_members_and_every_dimension_survive() {
        for wkt in [
            "POINT (1 -2.5)",
            "POINT M EMPTY",
            "MULTIPOINT (EMPTY, (1 2))",
            "MULTILINESTRING ZM (EMPTY, (0 0 1 2, 1e+300 1 3 4))",
            "MULTIPOLYGON (EMPTY, ((0 0, 1 1, 1 0, 0 0), (0 0, 1 1, 1 0, 0 0)))",
            "GEOMETRYCOLLECTION Z (POINT Z (1 2 3), GEOMETRYCOLLECTION Z EMPTY)",
        ] {
            assert_eq!(round_trip(wkt).as_deref(), Ok(wkt));
        }
    }

    #[test]
    fn other_tools_spellings_are_read() {
        for (wkt, expected) in [
            (" point(1 2 3) ", "POINT Z (1 2 3)"),
            ("POINTM(1 2 3)", "POINT M (1 2 3)"),
            ("MultiPoint(1 2,3 4)", "MULTIPOINT ((1 2), (3 4))"),
            ("SRID=4326;POINT(1 2)", "POINT (1 2)"),
        ] {
            assert_eq!(round_trip(wkt).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_would_lose_a_number_is_refused() {
        let deep = "GEOMETRYCOLLECTION(".repeat(100_000);
        for wkt in [
            "POINT(1)",
            "POINT(1 2) x",
            "LINESTRING(1 2,3 4 5)",
            "POINT(1e999 2)",
            "POINT(1 2",
            "CIRCLE(1 2)",
            "POINT(1-2)",
            &deep,
        ] {
            assert!(round_trip(wkt).is_err(), "{wkt:.40}");
        }
    }
}
