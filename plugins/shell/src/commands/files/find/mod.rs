//! `find`.

mod expression;

use std::fs;

use jiff::Timestamp;

use self::expression::{Expression, FLAGS, Search, Test};
use super::facts::Facts;
use crate::commands::call::{Call, Command, command};
use crate::interpreter::subshell;
use crate::system::error::{About, Bytes, Result};
use crate::system::files::{entries, folder_name, last_name, modified};
use crate::system::tasks::Task;
use crate::system::walk::{Entry, Walk};
use crate::text::dates;
use crate::text::format::fill;

pub const COMMANDS: &[Command] = &[command!("find", find, FLAGS)];

/// The most names that `-exec … +` gives to one command.
const MAX_BATCH: usize = 1000;

struct Visit<'a> {
    call: &'a Call<'a>,
    top: &'a str,
    entry: Entry,
    prunes: bool,
    quits: bool,
}

async fn find(call: &mut Call<'_>) -> Result {
    let search = Search::parse(call.shell, &call.operands)?;
    'tops: for top in &search.tops {
        let mut walk = Walk::new(&call.shell.folder, top);
        if search.follows_links {
            walk = walk.following_links(true);
        }
        if search.has_contents_first {
            walk = walk.leaving_folders();
        }
        while let Some(entry) = walk.next() {
            let Some(entry) = call.attempt(entry) else { continue };
            let is_deepest = entry.depth >= search.depths.1;
            let comes_again = search.has_contents_first && entry.kind.is_dir() && !entry.is_left && !is_deepest;
            let mut visit = Visit { call, top, entry, prunes: false, quits: false };
            if visit.entry.depth >= search.depths.0 && !comes_again {
                visit.holds(&search.expression).await?;
            }
            if visit.quits {
                break 'tops;
            } else if is_deepest || visit.prunes {
                walk.prune();
            }
            call.out.pace().await?;
        }
    }
    for batch in search.batches.iter().filter(|batch| !batch.names.borrow().is_empty()) {
        run_batch(call, &batch.words, batch.names.take()).await?;
    }
    Ok(())
}

async fn run_batch(call: &Call<'_>, words: &[Bytes], names: Vec<Bytes>) -> Result {
    if subshell::run_words(call.child()?, [words, &names].concat()).await? != 0 {
        call.status.set(1);
    }
    Ok(())
}

impl Visit<'_> {
    fn holds<'a>(&'a mut self, expression: &'a Expression) -> Task<'a, Result<bool>> {
        Box::pin(async move {
            match expression {
                Expression::Not(inner) => Ok(!self.holds(inner).await?),
                Expression::All(parts) | Expression::Any(parts) => {
                    let decisive = matches!(expression, Expression::Any(_));
                    for part in parts {
                        if self.quits || self.holds(part).await? == decisive {
                            return Ok(decisive);
                        }
                    }
                    Ok(!decisive)
                }
                Expression::Run(words) => {
                    let words = words.iter().map(|word| bstr::ByteSlice::replace(&word[..], "{}", &self.entry.name));
                    Ok(subshell::run_words(self.call.child()?, words.collect()).await? == 0)
                }
                Expression::Gather(batch) => {
                    batch.names.borrow_mut().push(self.entry.name.clone().into());
                    if batch.names.borrow().len() == MAX_BATCH {
                        run_batch(self.call, &batch.words, batch.names.take()).await?;
                    }
                    Ok(true)
                }
                Expression::Test(Test::Format(format)) => self.print(format).map(|()| true),
                Expression::Test(test) => {
                    let outcome = self.test(test);
                    Ok(self.call.attempt(outcome).unwrap_or(false))
                }
            }
        })
    }

    fn facts(&self) -> Result<Facts> {
        Facts::of(self.call.shell, &self.entry.name, !self.entry.kind.is_symlink())
    }

    fn test(&mut self, test: &Test) -> Result<bool> {
        let Entry { name, path, kind, .. } = &self.entry;
        Ok(match test {
            Test::Always(truth) => *truth,
            Test::Name(glob) => glob.matches(last_name(name).as_bytes()),
            Test::Path(glob) => glob.matches(name.as_bytes()),
            Test::Regex(regex) => regex.is_match(name.as_bytes())?,
            Test::Kind(letters) => letters.contains(&if kind.is_dir() {
                b'd'
            } else if kind.is_symlink() {
                b'l'
            } else {
                b'f'
            }),
            Test::Empty if kind.is_dir() => entries(path).about(name)?.is_empty(),
            Test::Empty => self.facts()?.found.len() == 0,
            Test::Size { order, count, unit } => self.facts()?.found.len().div_ceil(*unit).cmp(count) == *order,
            Test::Age(seconds) => {
                seconds.contains(&Timestamp::now().duration_since(modified(&self.facts()?.found)).as_secs_f64())
            }
            Test::Newer(time) => modified(&self.facts()?.found) > *time,
            Test::Print(end) => {
                self.call.out.put_ended(name.as_bytes(), *end);
                true
            }
            Test::Delete if name == "." => true,
            Test::Delete => {
                let removed = if kind.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) };
                removed.about(format_args!("cannot delete '{name}'")).map(|()| true)?
            }
            Test::Prune | Test::Quit | Test::Format(_) => {
                (self.prunes, self.quits) = (true, matches!(test, Test::Quit));
                true
            }
        })
    }

    fn print(&self, format: &[u8]) -> Result {
        let (name, shell) = (&*self.entry.name, &*self.call.shell);
        self.call.out.put(&fill(format, |letter, rest| {
            Ok(match letter {
                b'p' => name.into(),
                b'f' => last_name(name).into(),
                b'h' => folder_name(name).into(),
                b'P' => name[self.top.len()..].trim_start_matches('/').into(),
                b'd' => self.entry.depth.to_string(),
                b's' => self.facts()?.found.len().to_string(),
                b'y' => self.facts()?.kind().into(),
                b'l' => self.facts()?.target(),
                b'm' => format!("{:o}", self.facts()?.mode(shell)),
                b'M' => self.facts()?.permissions(shell),
                b'T' => {
                    let time = self.facts()?.time(shell)?;
                    match *rest.split_off_first().ok_or("%T needs a letter")? {
                        b'@' => dates::format(b"%s.%N0", &time)?,
                        b'+' => dates::format(b"%F+%T.%N0", &time)?,
                        part @ (b'S' | b'T') => dates::format(&[b'%', part, b'.', b'%', b'N', b'0'], &time)?,
                        part => dates::format(&[b'%', part], &time)?,
                    }
                }
                _ => return Err("-printf takes %p, %f, %h, %P, %d, %s, %y, %l, %m, %M and %T".into()),
            })
        })?);
        Ok(())
    }
}
