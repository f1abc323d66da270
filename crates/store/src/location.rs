use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use marquet_flow::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

/// Where a file is. `Display` and `Debug` leave out a URL's user name and query, which may be secret.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// Standard input or output.
    Standard,
    Local(PathBuf),
    /// `key` is literal, as in the clouds' own tools: it is never percent-decoded.
    Object {
        bucket: Bucket,
        key: String,
    },
    Http(Url),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bucket {
    pub(crate) cloud: Cloud,
    pub(crate) name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cloud {
    S3,
    Gs,
    Az,
}

impl Location {
    /// The last part of the path.
    pub fn name(&self) -> String {
        let last = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        match self {
            Self::Standard => String::new(),
            Self::Local(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            Self::Object { key, .. } => last(key.trim_end_matches('/')),
            Self::Http(url) => last(url.path()),
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Object { .. } | Self::Http(_))
    }

    /// Whether the spelling says that this is a directory.
    pub fn ends_in_slash(&self) -> bool {
        match self {
            Self::Local(path) => path.to_string_lossy().ends_with(std::path::is_separator),
            Self::Object { key, .. } => key.is_empty() || key.ends_with('/'),
            Self::Standard | Self::Http(_) => false,
        }
    }

    /// Whether both name one file, however a local path is spelled.
    pub fn is_same_file(&self, other: &Self) -> bool {
        let real = |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        match (self, other) {
            (Self::Local(ours), Self::Local(theirs)) => {
                ours.file_name() == theirs.file_name() && real(ours) == real(theirs)
            }
            _ => self == other,
        }
    }

    /// The file at `path` below this directory.
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::Local(directory) => Self::Local(directory.join(path)),
            Self::Object { key, .. } if !self.ends_in_slash() => self.at(&format!("{key}/{path}")),
            Self::Object { key, .. } => self.at(&format!("{key}{path}")),
            other => other.clone(),
        }
    }

    /// An HTTP URL keeps its query.
    pub(crate) fn with_extension(&self, extension: &str) -> Self {
        let renamed =
            |path: &str| std::path::Path::new(path).with_extension(extension).to_string_lossy().into_owned();
        match self {
            Self::Standard => Self::Standard,
            Self::Local(path) => Self::Local(path.with_extension(extension)),
            Self::Object { key, .. } => self.at(&renamed(key)),
            Self::Http(url) => {
                let mut other = url.clone();
                other.set_path(&renamed(url.path()));
                Self::Http(other)
            }
        }
    }

    /// The directory that holds this file or directory.
    pub fn parent(&self) -> Self {
        match self {
            Self::Local(path) => Self::Local(crate::local::directory_of(path).into()),
            Self::Object { key, .. } => {
                self.at(&key[..key.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1)])
            }
            other => other.clone(),
        }
    }

    /// Another path on the same disk or in the same bucket.
    pub(crate) fn at(&self, path: &str) -> Self {
        match self {
            Self::Object { bucket, .. } => Self::Object { bucket: bucket.clone(), key: path.into() },
            _ => Self::Local(if path.is_empty() { "." } else { path }.into()),
        }
    }

    /// The path from `directory` down to here, however either is spelled. It is empty for the directory itself.
    pub fn below(&self, directory: &Self) -> Option<String> {
        match (self, directory) {
            (Self::Local(ours), Self::Local(theirs)) => {
                let below =
                    ours.canonicalize().ok()?.strip_prefix(theirs.canonicalize().ok()?).ok()?.to_owned();
                Some(below.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
            }
            (Self::Object { bucket, key }, Self::Object { bucket: theirs, key: root })
                if bucket == theirs =>
            {
                let rest = key.strip_prefix(root.trim_end_matches('/'))?;
                let is_at_slash = root.is_empty() || rest.is_empty() || rest.starts_with('/');
                is_at_slash.then(|| rest.trim_matches('/').into())
            }
            _ => None,
        }
    }

    pub fn is_within(&self, directory: &Self) -> bool {
        self.below(directory).is_some()
    }

    /// What a link in this file points to. A remote file cannot point to a local one.
    pub fn follow(&self, href: &str) -> Result<Self> {
        let invalid = || Error::data("it has a link that is not a valid URL");
        let linked = match self {
            _ if href.contains("://") => href.parse().map_err(|_: Error| invalid())?,
            Self::Http(url) => {
                url.join(href).map_err(|_| invalid())?.as_str().parse().map_err(|_: Error| invalid())?
            }
            Self::Standard => Self::Local(href.into()),
            Self::Local(path) => Self::Local(crate::local::directory_of(path).join(href)),
            Self::Object { key, .. } => {
                let mut parts: Vec<_> =
                    key.split('/').rev().skip(1).filter(|_| !href.starts_with('/')).collect();
                parts.reverse();
                for part in href.split('/').filter(|part| !["", "."].contains(part)) {
                    if part == ".." {
                        parts.truncate(parts.len().saturating_sub(1))
                    } else {
                        parts.push(part)
                    }
                }
                self.at(&parts.join("/"))
            }
        };
        if self.is_remote() && !linked.is_remote() {
            return Err(Error::data("it is remote and links to a local file, which is not read"));
        }
        Ok(match linked {
            Self::Local(path) => Self::Local(path.canonicalize().unwrap_or(path)),
            remote => remote,
        })
    }

    /// The same place, for a process with another working directory.
    pub fn absolute(&self) -> Result<Self> {
        match self {
            Self::Local(path) => Ok(Self::Local(std::path::absolute(path)?)),
            other => Ok(other.clone()),
        }
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_scheme =
            |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return match text {
                "" => Err(Error::usage("a path is empty")),
                "-" => Ok(Self::Standard),
                _ => Ok(Self::Local(text.into())),
            };
        };
        let url = || Url::parse(text).map_err(|error| Error::usage(format!("invalid {scheme} URL: {error}")));
        let cloud = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" => Cloud::S3,
            "gs" | "gcs" => Cloud::Gs,
            "az" => Cloud::Az,
            "http" | "https" => return url().map(Self::Http),
            "file" => {
                let path = url()?.to_file_path().map_err(|()| Error::usage("a file URL must be absolute"))?;
                return Ok(Self::Local(path));
            }
            _ => {
                return Err(Error::usage(format!("{scheme}:// is not supported"))
                    .with_hint("Use a local path, or s3://, gs://, az:// or https://"));
            }
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        let last_part = key.rsplit('/').next().unwrap_or_default();
        if name.contains(['@', ':', '?'])
            || last_part.split_once('?').is_some_and(|(_, query)| query.contains('='))
        {
            return Err(Error::usage(format!("an {scheme}:// URL takes no user name or query"))
                .with_hint("Give credentials and endpoints with --storage-option"));
        }
        if name.is_empty() {
            return Err(Error::usage(format!("the {scheme}:// URL names no bucket")));
        }
        Ok(Self::Object { bucket: Bucket { cloud, name: name.into() }, key: key.into() })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard => f.write_str("-"),
            Self::Local(path) => path.display().fmt(f),
            Self::Object { bucket, key } => {
                let scheme = match bucket.cloud {
                    Cloud::S3 => "s3",
                    Cloud::Gs => "gs",
                    Cloud::Az => "az",
                };
                write!(f, "{scheme}://{}/{key}", bucket.name)
            }
            Self::Http(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_in_a_url_are_never_shown() {
        let location: Location = "https://me:secret@example.com/a/b.csv?sig=secret.parquet".parse().unwrap();
        assert_eq!(
            format!("{location} {location:?}"),
            "https://example.com/a/b.csv https://example.com/a/b.csv"
        );
        assert_eq!(location.name(), "b.csv");
        for text in ["s3://me:secret@bucket/key", "az://container/key?sig=secret"] {
            assert!(!text.parse::<Location>().unwrap_err().to_string().contains("secret"));
        }
    }
}
