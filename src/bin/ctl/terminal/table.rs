//! Columns, as `kubectl get` prints them.

use super::Text;

const GAP: usize = 3;

pub struct Table<const COLUMNS: usize>(pub [&'static str; COLUMNS]);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn lines(self, rows: impl IntoIterator<Item = [Text; COLUMNS]>) -> Vec<Text> {
        let rows: Vec<_> = [self.0.map(Text::from)].into_iter().chain(rows).collect();
        let widest = |column: usize| rows.iter().map(|row| row[column].width).max().unwrap_or(0);
        let widths: [usize; COLUMNS] = std::array::from_fn(widest);
        let line = |row: [Text; COLUMNS]| {
            let (mut line, mut start) = (Text::default(), 0);
            for (cell, width) in row.into_iter().zip(widths) {
                let padding = " ".repeat(start - line.width);
                line = line.then(padding).then(if cell.width == 0 { "-".into() } else { cell });
                start += width + GAP;
            }
            line
        };
        rows.into_iter().map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::BAD;

    #[test]
    fn columns_line_up_whatever_the_colours_and_only_our_own_codes_pass() {
        let rows =
            [[Text::styled(BAD, "a\x1b[2Jb"), "".into()], ["c".into(), "d\n\u{202e}e".into()]];
        let lines = Table(["A", "B"]).lines(rows);
        let lines: Vec<_> = lines.iter().map(|line| line.painted.as_str()).collect();
        assert_eq!(lines, ["A        B", &format!("{BAD}a [2Jb{BAD:#}   -"), "c        d  e"]);
    }
}
