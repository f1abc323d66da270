/// `KEYWORD["name", numbers..., children...]`.
#[derive(Debug, Default)]
pub struct Node {
    pub keyword: String,
    pub texts: Vec<String>,
    pub numbers: Vec<f64>,
    pub children: Vec<Node>,
}

const MOST_DEPTH: usize = 8;

impl Node {
    /// Reads the first node. ESRI puts a vertical CRS after it.
    pub fn parse(text: &str) -> Option<Self> {
        Self::take(&mut text.trim_start_matches('\u{feff}').trim(), MOST_DEPTH)
    }

    fn take(rest: &mut &str, depth: usize) -> Option<Self> {
        let (keyword, inside) = rest.split_once(['[', '(']).filter(|_| depth > 0)?;
        let mut node = Self { keyword: keyword.trim().to_ascii_uppercase(), ..Self::default() };
        *rest = inside;
        loop {
            *rest = rest.trim_start_matches(|letter: char| letter == ',' || letter.is_whitespace());
            let end = rest.find([',', '[', '(', ']', ')'])?;
            if let Some(quoted) = rest.strip_prefix('"') {
                let (text, after) = quoted.split_once('"')?;
                node.texts.push(text.into());
                *rest = after;
            } else if rest[end..].starts_with(['[', '(']) {
                node.children.push(Self::take(rest, depth - 1)?);
            } else if end == 0 {
                *rest = &rest[1..];
                return Some(node);
            } else {
                node.numbers.extend(rest[..end].trim().parse::<f64>());
                *rest = &rest[end..];
            }
        }
    }

    pub fn name(&self) -> &str {
        self.texts.first().map_or("", String::as_str)
    }

    pub fn child(&self, keyword: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.keyword == keyword)
    }

    pub fn number_of(&self, keyword: &str) -> Option<f64> {
        self.child(keyword)?.numbers.first().copied()
    }
}
