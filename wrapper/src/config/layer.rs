//! The options from one source, such as the command line, and how two sources combine.
//!
//! Every source is turned into command-line words. To lay one over another is then to parse the
//! words of both, and no option needs code of its own here.

use super::folder_name;
use super::options::Options;
use clap::{ArgMatches, Args, FromArgMatches};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// Each is `--name=value`.
    pub words: Vec<OsString>,
    pub options: Options,
}

impl Layer {
    pub fn parse(words: &[OsString]) -> Result<Self, clap::Error> {
        // The usual launch has no options, and need not pay for a parser.
        if words.is_empty() {
            return Ok(Self::default());
        }
        Self::from_arg_matches(&Options::command().try_get_matches_from(words)?)
    }

    /// No option but `--config`, if that.
    pub fn naming_config(config: Option<&Path>) -> Self {
        let mut layer = Self::default();
        if let Some(path) = config {
            layer.words.push(
                [OsStr::new("--config="), path.as_os_str()]
                    .into_iter()
                    .collect(),
            );
            layer.options.config = Some(path.to_owned());
        }
        layer
    }

    /// The words for another process, which may have another working folder.
    pub fn portable_words(&self) -> Vec<String> {
        let mut words: Vec<String> = self
            .words
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let options = &self.options;
        let paths = [
            ("config", &options.config),
            ("devinfo", &options.devinfo),
            ("rendezvous", &options.rendezvous),
            ("record", &options.record),
        ];
        for (name, path) in paths {
            if let Some(path) = path {
                // The last word for an option counts.
                words.push(format!(
                    "--{name}={}",
                    folder_name::portable(path).display()
                ));
            }
        }
        words
    }

    /// False if they name a pipe, such as that of `<(ibv_devinfo -v)`, or a path that is not text.
    pub fn can_be_read_again(&self) -> bool {
        let is_fleeting = |path: &PathBuf| {
            let is_pipe = path
                .metadata()
                .is_ok_and(|found| found.file_type().is_fifo());
            is_pipe
                || path.starts_with("/dev/fd")
                || path.starts_with("/proc/self")
                || path.to_str().is_none()
        };
        !self
            .options
            .config
            .iter()
            .chain(&self.options.devinfo)
            .any(is_fleeting)
    }

    /// These options, with the gaps filled from `weaker`.
    pub fn over(&self, weaker: &[OsString]) -> Result<Self, clap::Error> {
        if weaker.is_empty() {
            return Ok(self.clone());
        }
        let mut words = weaker.to_vec();
        if self.options.devinfo.is_some() {
            // That file states the limit too.
            words.retain(|word| !word.as_encoded_bytes().starts_with(b"--max-qps="));
        }
        words.extend_from_slice(&self.words);
        Self::parse(&words)
    }
}

/// With this and `FromArgMatches`, a command takes the options by having a flattened `Layer`.
impl Args for Layer {
    fn augment_args(command: clap::Command) -> clap::Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Options::augment_args_for_update(command)
    }
}

impl FromArgMatches for Layer {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        // clap lists the fields that were given under the name of their struct.
        let given = matches.get_many::<clap::Id>("Options").unwrap_or_default();
        let mut words = Vec::new();
        for field in given {
            let mut word = OsString::from(format!("--{}=", field.as_str().replace('_', "-")));
            word.extend(matches.get_raw(field.as_str()).unwrap_or_default());
            if !words.contains(&word) {
                words.push(word);
            }
        }
        Ok(Self {
            words,
            options: Options::from_arg_matches(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?.over(&self.words)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn every_spelling_becomes_one_word_for_each_option() {
        let layer = Layer::parse(&words("--max-qps 8 --strict --max-qps=9")).unwrap();
        let mut found = layer.words;
        found.sort();
        assert_eq!(found, words("--max-qps=9 --strict=true"));
    }

    #[test]
    fn a_weaker_layer_only_fills_gaps() {
        let typed = Layer::parse(&words("--strict=false --devinfo ib.txt")).unwrap();
        let both = typed
            .over(&words("--strict=true --wait=5 --max-qps=9"))
            .unwrap()
            .options;
        assert_eq!(
            (both.strict, both.wait, both.max_qps),
            (Some(false), Some(5), None)
        );
    }
}
