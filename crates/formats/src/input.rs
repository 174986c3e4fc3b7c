//! Expands paths to input files: directories, archives, gzip and pipes.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use tempfile::{NamedTempFile, TempPath};
use wattsplit_signal::{Error, Result};
use zip::ZipArchive;

use crate::describe::format_list;
use crate::describe::words::{split_words, to_key};
use crate::parse::store::temporary_file_error;
use crate::text::cells::{read_error, write_line};
use crate::{Mapping, limits};

const DATA_EXTENSIONS: [&str; 12] = [
    "csv", "tsv", "txt", "dat", "jsonl", "ndjson", "parquet", "pq", "xlsx", "h5", "hdf5", "mat",
];
/// The file with which the service marks a directory of recordings.
const RECORDING_MARKER: &str = ".wattsplit-recording";
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// One file, which can be opened any number of times.
#[derive(Clone)]
pub struct Input {
    /// The path shown in messages. For an archive entry, the archive's path followed by the entry's
    /// name.
    pub display_path: PathBuf,
    /// A temporary copy of the content of a pipe or an archive entry.
    copy: Option<Arc<TempPath>>,
    /// Whether the file was found in a directory or an archive.
    pub is_discovered: bool,
    /// Whether the file is an estimate among measurements, and so is not read.
    pub is_excluded: bool,
    /// Whether the file is in a recording directory of the service, which terminates every line.
    pub is_recording: bool,
}

/// The file type, detected from the magic bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Container {
    Text,
    Parquet,
    Zip,
    Hdf5,
    Matlab,
}

impl Input {
    pub fn from_path(path: &Path) -> Self {
        Self {
            display_path: path.to_owned(),
            copy: None,
            is_discovered: false,
            is_excluded: false,
            is_recording: false,
        }
    }

    /// Returns an input with the same display path and the content that `fill` writes.
    pub fn with_content(
        &self,
        fill: impl FnOnce(&mut TempFileWriter) -> Result<()>,
    ) -> Result<Self> {
        let mut output = TempFileWriter(io::BufWriter::new(
            NamedTempFile::new().map_err(temporary_file_error)?,
        ));
        fill(&mut output)?;
        let file = output
            .0
            .into_inner()
            .map_err(|failed| temporary_file_error(failed.into_error()))?;
        Ok(Self {
            copy: Some(Arc::new(file.into_temp_path())),
            ..self.clone()
        })
    }

    pub fn with_exclusion(self, is_excluded: bool) -> Self {
        Self {
            is_excluded,
            ..self
        }
    }

    pub fn location(&self) -> String {
        if self.display_path == Path::new("-") {
            "standard input".to_owned()
        } else {
            self.display_path.display().to_string()
        }
    }

    /// Returns the file name without extensions.
    pub fn stem(&self) -> String {
        let name = self
            .display_path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        name.rsplit_once('.')
            .map_or(name, |(stem, _)| stem)
            .to_owned()
    }

    pub fn path(&self) -> &Path {
        self.copy.as_ref().map_or(&self.display_path, |copy| copy)
    }

    pub fn open(&self) -> Result<File> {
        File::open(self.path()).map_err(read_error)
    }

    pub fn size(&self) -> u64 {
        fs::metadata(self.path()).map_or(0, |found| found.len())
    }

    fn read_magic(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::new();
        self.open()?
            .take(8)
            .read_to_end(&mut magic)
            .map_err(read_error)?;
        Ok(magic)
    }

    pub fn detect_container(&self) -> Result<Container> {
        Ok(match &self.read_magic()?[..] {
            [b'P', b'A', b'R', b'1', ..] => Container::Parquet,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Container::Zip,
            [0x89, b'H', b'D', b'F', ..] => Container::Hdf5,
            b"MATLAB 5" | b"MATLAB 7" => Container::Matlab,
            _ => Container::Text,
        })
    }

    /// Opens the content, decompressed and transcoded to UTF-8.
    pub fn open_text(&self) -> Result<Box<dyn Read + Send>> {
        let bytes: Box<dyn Read + Send> = if self.read_magic()?.starts_with(&GZIP) {
            let decompressed = MultiGzDecoder::new(BufReader::with_capacity(1 << 16, self.open()?));
            Box::new(LimitedReader::new(
                decompressed,
                limits::get_max_decompressed_bytes(self.size()),
            ))
        } else {
            Box::new(self.open()?)
        };
        Ok(Box::new(
            DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(bytes),
        ))
    }

    pub fn open_archive(&self) -> Result<ZipArchive<BufReader<File>>> {
        ZipArchive::new(BufReader::new(self.open()?)).map_err(|cause| read_error(cause.into()))
    }

    /// Returns the house number in a path such as `house_2/labels.dat` or `CLEAN_House2.csv`.
    fn parse_house_number(&self) -> Option<u32> {
        let number = |name: String| {
            to_key(&name)
                .rsplit_once("house")?
                .1
                .parse()
                .ok()
                .filter(|number| *number < 1_000)
        };
        number(self.stem()).or_else(|| {
            number(
                self.display_path
                    .parent()?
                    .file_name()?
                    .to_string_lossy()
                    .into_owned(),
            )
        })
    }
}

pub struct TempFileWriter(io::BufWriter<NamedTempFile>);

impl TempFileWriter {
    pub fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(temporary_file_error)
    }

    /// Writes a line of CSV.
    pub fn write_row<T: AsRef<[u8]>>(&mut self, cells: impl IntoIterator<Item = T>) -> Result<()> {
        let mut line = Vec::new();
        write_line(cells, &mut line);
        self.write_bytes(&line)
    }

    fn copy(&mut self, mut from: impl Read) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            match from.read(&mut buffer).map_err(read_error)? {
                0 => return Ok(()),
                count => self.write_bytes(&buffer[..count])?,
            }
        }
    }
}

/// A reader that fails after more than `limit` bytes.
pub struct LimitedReader<R> {
    input: R,
    limit: u64,
    count: u64,
}

impl<R> LimitedReader<R> {
    pub fn new(input: R, limit: u64) -> Self {
        Self {
            input,
            limit,
            count: 0,
        }
    }
}

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.count += count as u64;
        if self.count > self.limit {
            Err(io::Error::other(limits::size_limit_error(self.limit)))
        } else {
            Ok(count)
        }
    }
}

/// Returns the files in `paths`. Only the files of one house are extracted from an archive.
pub fn expand_paths(paths: &[PathBuf], mapping: &Mapping) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        let input = Input::from_path(path);
        inputs.extend(expand_input(&input, mapping).map_err(|error| error.at(input.location()))?);
    }
    if inputs.is_empty() {
        return Err(Error::input(
            "no data was given",
            "name a file or a directory",
        ));
    }
    Ok(inputs)
}

/// Whether a path can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    path == Path::new("-")
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn expand_input(input: &Input, mapping: &Mapping) -> Result<Vec<Input>> {
    if input.display_path.is_dir() {
        let mut found = Vec::new();
        walk_directory(&input.display_path, 0, &mut found)?;
        return select_data_files(found, |input| input);
    }
    let input = match is_pipe(&input.display_path) {
        true if input.display_path == Path::new("-") => {
            input.with_content(|copy| copy_pipe(io::stdin(), copy))?
        }
        true => input.with_content(|copy| copy_pipe(input.open()?, copy))?,
        false => Input {
            is_recording: input.display_path.with_file_name(RECORDING_MARKER).exists(),
            ..input.clone()
        },
    };
    if input.detect_container()? != Container::Zip
        || input
            .open_archive()?
            .index_for_name("xl/workbook.xml")
            .is_some()
    {
        return Ok(vec![input]);
    }
    extract_archive(&input, mapping)
}

/// Stops early on a device that never ends a line, which would otherwise fill the disk.
fn copy_pipe(mut pipe: impl Read, copy: &mut TempFileWriter) -> Result<()> {
    let mut head = Vec::new();
    (&mut pipe)
        .take(limits::MAX_LINE_BYTES as u64)
        .read_to_end(&mut head)
        .map_err(read_error)?;
    copy.write_bytes(&head)?;
    if head.contains(&b'\n') || head.contains(&b'\r') {
        copy.copy(pipe)
    } else {
        Ok(())
    }
}

fn walk_directory(directory: &Path, depth: usize, found: &mut Vec<Input>) -> Result<()> {
    let is_recording = directory.join(RECORDING_MARKER).exists();
    for entry in fs::read_dir(directory).map_err(read_error)? {
        let path = entry.map_err(read_error)?.path();
        if path
            .file_name()
            .is_some_and(|name| is_hidden(&name.to_string_lossy()))
        {
            continue;
        }
        if found.len() >= limits::MAX_FILES || depth > 16 {
            let cause = format!(
                "it holds more than {} files, or directories nested too deep",
                limits::MAX_FILES
            );
            return Err(Error::input(
                cause,
                "name the directory that holds only the data",
            ));
        }
        if path.is_dir() {
            walk_directory(&path, depth + 1, found)?;
        } else if path.is_file() {
            found.push(Input {
                is_discovered: true,
                is_recording,
                ..Input::from_path(&path)
            });
        }
    }
    Ok(())
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_', '~'])
}

/// Keeps the data files among `found`, sorted by path.
fn select_data_files<T>(mut found: Vec<T>, input: impl Fn(&T) -> &Input) -> Result<Vec<T>> {
    let is_ampds_meter = |stem: &str| matches!(&split_words(stem)[..], [first, meter] if first == "electricity" && meter.len() <= 3);
    let is_ampds = found.iter().any(|item| {
        ["electricitywhe", "electricityp"].contains(&to_key(&input(item).stem()).as_str())
    });
    found.retain(|item| {
        let name = input(item).display_path.to_string_lossy().to_lowercase();
        let stem = input(item).stem().to_lowercase();
        let extension = name
            .trim_end_matches(".gz")
            .rsplit('.')
            .next()
            .unwrap_or_default();
        let is_documentation = ["readme", "licen", "button_press"]
            .iter()
            .any(|word| stem.contains(word));
        DATA_EXTENSIONS.contains(&extension)
            && !is_documentation
            && (!is_ampds || is_ampds_meter(&stem))
    });
    found.sort_by(|a, b| input(a).display_path.cmp(&input(b).display_path));
    if found.is_empty() {
        return Err(Error::input(
            "it holds no data files",
            format!("their names should end in {}", DATA_EXTENSIONS.join(", ")),
        ));
    }
    Ok(found)
}

/// Keeps the files of one house, if their paths name houses.
pub fn filter_by_house<T>(
    mut found: Vec<T>,
    mapping: &Mapping,
    input: impl Fn(&T) -> &Input,
) -> Result<Vec<T>> {
    let houses = found
        .iter()
        .filter_map(|item| input(item).parse_house_number())
        .collect();
    if let Some(selected_house) = select_house(houses, mapping)? {
        found.retain(|item| {
            input(item)
                .parse_house_number()
                .is_none_or(|house| house == selected_house)
        });
    }
    Ok(found)
}

/// Returns the house to read, or `None` if `houses` is empty.
pub fn select_house(mut houses: Vec<u32>, mapping: &Mapping) -> Result<Option<u32>> {
    houses.sort_unstable();
    houses.dedup();
    match (mapping.house, &houses[..]) {
        (_, []) => Ok(None),
        (None, [only]) => Ok(Some(*only)),
        (Some(selected_house), _) if houses.contains(&selected_house) => Ok(Some(selected_house)),
        _ => {
            let numbers: Vec<String> = houses.iter().map(u32::to_string).collect();
            let cause = format!(
                "the data holds these houses: {}",
                format_list(numbers.iter().map(String::as_str))
            );
            Err(Error::input(
                cause,
                format!("choose one of them, as in --house {}", houses[0]),
            ))
        }
    }
}

/// Fails if the declared sizes of `entries` sum to more than `limit` bytes.
pub fn check_sizes(
    archive: &mut ZipArchive<BufReader<File>>,
    entries: impl Iterator<Item = usize>,
    limit: u64,
) -> Result<()> {
    let mut total = 0_u64;
    for entry in entries {
        total = total.saturating_add(
            archive
                .by_index_raw(entry)
                .map_err(|cause| read_error(cause.into()))?
                .size(),
        );
    }
    if total > limit {
        Err(limits::size_limit_error(limit))
    } else {
        Ok(())
    }
}

/// Extracts to temporary files with generated names, so that entry names cannot cause path
/// traversal.
fn extract_archive(input: &Input, mapping: &Mapping) -> Result<Vec<Input>> {
    let mut archive = input.open_archive()?;
    let entry = |index: usize| {
        let name = archive.name_for_index(index)?.ok()?;
        let display_path = input
            .display_path
            .join(name.trim_start_matches('/').replace(char::is_control, " "));
        let is_visible = !name
            .split('/')
            .any(|part| is_hidden(part) && part != "." && part != "..");
        let marker = format!(
            "{}{RECORDING_MARKER}",
            name.trim_end_matches(|character| character != '/')
        );
        let is_recording = archive.index_for_name(&marker).is_some();
        is_visible.then(|| {
            (
                index,
                Input {
                    is_discovered: true,
                    is_recording,
                    ..Input::from_path(&display_path)
                },
            )
        })
    };
    let entries = select_data_files(
        (0..archive.len().min(limits::MAX_FILES))
            .filter_map(entry)
            .collect(),
        |(_, input)| input,
    )?;
    let entries = filter_by_house(entries, mapping, |(_, input)| input)?;
    let limit = limits::get_max_decompressed_bytes(input.size()).min(limits::MAX_ARCHIVE_BYTES);
    check_sizes(&mut archive, entries.iter().map(|(index, _)| *index), limit)?;
    let copy = |(index, entry): &(usize, Input)| {
        let compressed = archive
            .by_index(*index)
            .map_err(|cause| read_error(cause.into()))?;
        let declared = compressed.size();
        entry.with_content(|copy| copy.copy(LimitedReader::new(compressed, declared)))
    };
    entries.iter().map(copy).collect()
}
