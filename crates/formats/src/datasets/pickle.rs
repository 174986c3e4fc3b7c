//! Parses Python's pickle protocol 0 as plain data. Classes and calls become an opaque value, so
//! nothing is imported or executed.

use std::collections::HashMap;

/// Items are indices into [`Pickle::nodes`], so shared references and cycles need no copies.
enum Node {
    Opaque,
    Integer(i64),
    Text(String),
    /// A list, a tuple, or a dict as alternating keys and values.
    Items(Vec<usize>),
}

pub struct Pickle {
    nodes: Vec<Node>,
    root: usize,
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    nodes: &'a [Node],
    index: usize,
}

impl Pickle {
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let mut nodes = Vec::new();
        let mut stack = Vec::<usize>::new();
        let mut marks = Vec::new();
        let mut memo = HashMap::new();
        loop {
            let opcode = *bytes.split_off_first()?;
            let mut line = || {
                let line = bytes.split_off(..=bytes.iter().position(|byte| *byte == b'\n')?)?;
                Some(&line[..line.len() - 1])
            };
            let node = match opcode {
                b'.' => {
                    return Some(Self {
                        root: stack.pop()?,
                        nodes,
                    });
                }
                b'I' | b'L' => str::from_utf8(line()?)
                    .ok()?
                    .trim_end_matches('L')
                    .parse()
                    .map_or(Node::Opaque, Node::Integer),
                b'S' => Node::Text(unescape(line()?.get(1..)?.split_last()?.1, true)),
                b'V' => Node::Text(unescape(line()?, false)),
                b'F' => line().map(|_| Node::Opaque)?,
                b'N' => Node::Opaque,
                b'c' => line().and(line()).map(|_| Node::Opaque)?,
                b'R' => stack.pop().and(stack.pop()).map(|_| Node::Opaque)?,
                b'l' | b't' | b'd' => {
                    Node::Items(stack.split_off(marks.pop().filter(|mark| *mark <= stack.len())?))
                }
                _ => {
                    match opcode {
                        b'(' => marks.push(stack.len()),
                        b'p' => drop(memo.insert(line()?, *stack.last()?)),
                        b'g' => stack.push(*memo.get(line()?)?),
                        b'0' | b'b' => drop(stack.pop()?),
                        b'a' | b's' => {
                            let added =
                                stack.split_off(stack.len().checked_sub(if opcode == b'a' {
                                    1
                                } else {
                                    2
                                })?);
                            if let Node::Items(items) = &mut nodes[*stack.last()?] {
                                items.extend(added);
                            }
                        }
                        _ => return None,
                    }
                    continue;
                }
            };
            stack.push(nodes.len());
            nodes.push(node);
        }
    }

    pub fn root(&self) -> Value<'_> {
        Value {
            nodes: &self.nodes,
            index: self.root,
        }
    }
}

/// Python 2 wrote the bytes of UTF-8 as `\xNN`. Text is Latin-1, with `\uNNNN` for the rest.
fn unescape(mut bytes: &[u8], is_utf8: bool) -> String {
    let mut codes = Vec::new();
    while let Some(byte) = bytes.split_off_first() {
        let digits = match (byte, bytes.first()) {
            (b'\\', Some(b'x')) if is_utf8 => 2,
            (b'\\', Some(b'u')) if !is_utf8 => 4,
            _ => 0,
        };
        let code = bytes
            .get(1..=digits)
            .and_then(|hex| u32::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        bytes = &bytes[code.map_or(0, |_| digits + 1)..];
        codes.push(code.unwrap_or((*byte).into()));
    }
    match is_utf8 {
        true => String::from_utf8_lossy(&Vec::from_iter(codes.into_iter().map(|code| code as u8)))
            .into_owned(),
        false => codes.into_iter().filter_map(char::from_u32).collect(),
    }
}

impl<'a> Value<'a> {
    pub fn text(self) -> Option<&'a str> {
        if let Node::Text(text) = &self.nodes[self.index] {
            Some(text)
        } else {
            None
        }
    }

    /// `True` is 1.
    pub fn integer(self) -> Option<i64> {
        if let Node::Integer(integer) = self.nodes[self.index] {
            Some(integer)
        } else {
            None
        }
    }

    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let indices = if let Node::Items(indices) = &self.nodes[self.index] {
            &indices[..]
        } else {
            &[]
        };
        indices.iter().map(move |index| Self {
            index: *index,
            ..self
        })
    }

    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        self.items().step_by(2).zip(self.items().skip(1).step_by(2))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.pairs()
            .find(|(item_key, _)| item_key.text() == Some(key))
            .map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_pythons_and_runs_nothing() {
        let text = b"(dp0\nVname\np1\nVK\xfchl\\u0161rank\np2\nsS'meters'\np3\n(lp4\nL2L\naI3\naS'caf\\xc3\\xa9'\nasVcall\ncos\ngetcwd\n(tRsVagain\ng4\ns.";
        let pickle = Pickle::parse(text).unwrap();
        let root = pickle.root();
        assert_eq!(root.get("name").unwrap().text(), Some("Kühlšrank"));
        let again: Vec<_> = root.get("again").unwrap().items().collect();
        assert_eq!(
            (again[0].integer(), again[1].integer(), again[2].text()),
            (Some(2), Some(3), Some("café"))
        );
        assert_eq!(root.get("call").unwrap().text(), None);
        assert!((0..text.len()).all(|end| Pickle::parse(&text[..end]).is_none()));
    }
}
