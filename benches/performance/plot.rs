//! Every trial as a dot, on one logarithmic axis.

use std::time::Duration;

use crate::report::{Timing, median};

const LEFT: f64 = 330.0;
const DECADE: f64 = 110.0;
const ROW: usize = 34;
const TOP: usize = 60;
const TICKS: [&str; 6] = ["1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"];
const OURS: &str = "#0b62d6";
const FLOOR: &str = "#b3541e";

pub fn draw(timings: &[Timing]) -> String {
    let bottom = TOP + ROW * timings.len();
    let mut parts = vec![
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        format!(r#"<text x="{LEFT}" y="22" fill="{OURS}">● lastcall</text>"#),
        format!(r#"<text x="420" y="22" fill="{FLOOR}">● the same writes, made bare</text>"#),
        r#"<text x="650" y="22">| median</text>"#.to_owned(),
    ];
    for (decade, tick) in (0..).zip(TICKS) {
        let x = LEFT + DECADE * f64::from(decade);
        parts.push(format!(r##"<path d="M{x} 36V{bottom}" stroke="#ddd"/>"##));
        parts.push(format!(
            r#"<text x="{x}" y="{}" text-anchor="middle">{tick}</text>"#,
            bottom + 18
        ));
    }
    for (row, Timing { label, ours, floor }) in timings.iter().enumerate() {
        let y = TOP + ROW * row;
        parts.push(format!(r#"<text x="10" y="{}">{label}</text>"#, y + 5));
        parts.extend(series(ours, y - 5, OURS));
        parts.extend(series(floor, y + 7, FLOOR));
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"910\" height=\"{}\" \
         font-family=\"sans-serif\" font-size=\"13\">\n{}\n</svg>\n",
        bottom + 30,
        parts.join("\n")
    )
}

fn series(times: &[Duration], y: usize, colour: &str) -> Option<String> {
    let x = |time: &Duration| LEFT + DECADE * (time.as_secs_f64() * 1000.0).log10();
    let dots = times.iter().map(|time| format!(r#"<circle cx="{:.0}" cy="{y}" r="3"/>"#, x(time)));
    (!times.is_empty()).then(|| {
        format!(
            r#"<g fill="{colour}" opacity="0.45">{}</g><path d="M{:.0} {}v14" stroke="black"/>"#,
            dots.collect::<String>(),
            x(&median(times)),
            y - 7
        )
    })
}
