//! The headline rows as an SVG bar chart that reads on light and dark pages.

use std::fmt::Write;

use anyhow::{Result, ensure};

use crate::contenders::Role;
use crate::table::rounded;
use crate::timing::Line;

const HEADLINE: &[&str] =
    &["yield/2", "yield/10000", "spawn_join/1", "ping_pong/1", "hand_off/2", "timed_receive/10000"];

const WIDTH: usize = 720;
const BARS_LEFT: f64 = 286.0;
const LONGEST_BAR: f64 = 280.0;
const TOP: usize = 46;
const PITCH: usize = 46;

const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1f2328}.ground{fill:#fff}\
.ours{fill:#0969da}.theirs{fill:#afb8c1}.note{fill:#59636e}\
@media(prefers-color-scheme:dark){text{fill:#e6edf3}.ground{fill:#0d1117}\
.ours{fill:#4493f8}.theirs{fill:#59636e}.note{fill:#9198a1}}";

pub fn draw(lines: &[Line]) -> Result<String> {
    let headline = lines.iter().filter(|line| HEADLINE.contains(&line.case.to_string().as_str()));
    let pairs: Vec<_> = headline
        .filter_map(|line| {
            Some((line.case.title(), line.best(Role::Subject)?, line.best(Role::Peer)?))
        })
        .collect();
    ensure!(
        !pairs.is_empty(),
        "the chart needs cokern and a peer in one of these rows: {}",
        HEADLINE.join(" ")
    );

    let height = TOP + PITCH * pairs.len();
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>cokern beside the fastest peer in each row</title>
<style>{STYLE}</style>
<rect class="ground" width="{WIDTH}" height="{height}" rx="6"/>
<text class="note" x="{}" y="24" text-anchor="middle">Time for each operation beside the fastest peer. Shorter is better; each row has its own scale.</text>
"#,
        WIDTH / 2
    );
    for (index, (title, ours, theirs)) in pairs.into_iter().enumerate() {
        let top = TOP + PITCH * index;
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="end">{title}</text>"#,
            BARS_LEFT - 12.0,
            top + 20
        )?;
        for ((name, figure), bar, label, y) in
            [(ours, "ours", "figure", top), (theirs, "theirs", "note", top + 17)]
        {
            let length = LONGEST_BAR * figure / ours.1.max(theirs.1);
            writeln!(
                svg,
                r#"<rect class="{bar}" x="{BARS_LEFT}" y="{y}" width="{length:.1}" height="14" rx="2"/>"#
            )?;
            let (x, y, figure) = (BARS_LEFT + length + 6.0, y + 12, rounded(figure));
            writeln!(svg, r#"<text class="{label}" x="{x:.1}" y="{y}">{name} {figure} ns</text>"#)?;
        }
    }
    Ok(svg + "</svg>\n")
}
