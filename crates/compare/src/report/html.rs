//! A report as one page. It has no script and loads nothing, and its policy would let it do neither.

use quick_xml::escape::escape;
use salver_analysis::excerpt;

use super::{CAUTION, Distribution, Report, percent};

const HEAD: &str = r#"<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Comparison of two versions</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { border-bottom: 1px solid #8884; padding: .3rem .6rem; text-align: left; vertical-align: top; overflow-wrap: anywhere; }
figure { display: inline-block; width: 30rem; max-width: 100%; margin: 0 1rem 1.5rem 0; vertical-align: top; }
svg text { fill: currentColor; font-size: 12px; }
.old { fill: #8a94a6; color: #8a94a6; } .new { fill: #2f7de1; color: #2f7de1; }
.passed { color: #1d9a53; } .failed { color: #d6453d; }
</style>
"#;
const ROW_HEIGHT: usize = 24;
/// Where the bars begin, and the longest one's length.
const BARS: (f64, f64) = (130.0, 290.0);

/// All text passes through here.
fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape(text))
}

fn table<'a>(rows: impl Iterator<Item = Vec<&'a str>>) -> String {
    let row = |(index, cells): (usize, Vec<&str>)| {
        let cells = cells
            .iter()
            .map(|it| element(if index == 0 { "th" } else { "td" }, it));
        format!("<tr>{}</tr>\n", String::from_iter(cells))
    };
    format!(
        "<table>\n{}</table>\n",
        String::from_iter(rows.enumerate().map(row))
    )
}

fn plot(distribution: &Distribution) -> String {
    let (bins, (left, longest)) = (&distribution.bins, BARS);
    let most = bins
        .iter()
        .map(|it| it.old.max(it.new))
        .fold(f64::EPSILON, f64::max);
    let mut shapes = String::new();
    for (index, bin) in bins.iter().enumerate() {
        let top = index * ROW_HEIGHT;
        let label = element("tspan", &excerpt(&bin.label, 16));
        shapes += &format!(
            r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#,
            left - 8.0,
            top + 15
        );
        for (class, share, top) in [("old", bin.old, top + 1), ("new", bin.new, top + 11)] {
            let (width, title) = (
                share / most * longest,
                element("title", &format!("{class}: {}", percent(share))),
            );
            shapes += &format!(
                r#"<rect class="{class}" x="{left}" y="{top}" width="{width:.1}" height="9">{title}</rect>"#
            );
        }
        let (end, shares) = (
            left + bin.old.max(bin.new) / most * longest + 6.0,
            [bin.old, bin.new].map(|it| it * 100.0),
        );
        shapes += &format!(
            r#"<text x="{end:.1}" y="{}">{:.0}% → {:.0}%</text>"#,
            top + 15,
            shares[0],
            shares[1]
        );
    }
    let (caption, height) = (
        element("figcaption", &distribution.title()),
        bins.len() * ROW_HEIGHT,
    );
    format!(
        "<figure>{caption}<svg role=\"img\" viewBox=\"0 0 490 {height}\">{shapes}</svg></figure>\n"
    )
}

impl Report {
    pub fn to_html(&self) -> String {
        let (class, verdict) = (
            if self.passed { "passed" } else { "failed" },
            element("h1", &self.verdict()),
        );
        let findings = String::from_iter(self.findings().iter().map(|it| element("li", it)));
        let mut page =
            format!("{HEAD}<header class=\"{class}\">{verdict}</header>\n<ul>{findings}</ul>\n");
        page += &element("p", CAUTION);
        page += &table(
            self.sides()
                .iter()
                .map(|row| row.iter().map(String::as_str).collect()),
        );
        if !self.distributions.is_empty() {
            page += r#"<h2>Outputs: <span class="old">old</span> and <span class="new">new</span></h2>"#;
            page.extend(self.distributions.iter().map(plot));
        }
        if !self.examples.is_empty() {
            let rows = (self.examples.iter())
                .map(|it| vec![&*it.place, it.kind, &it.request, &it.old, &it.new]);
            let head = vec!["Place", "Difference", "Request", "Old", "New"];
            page += &element("h2", "The largest differences");
            page += &table([head].into_iter().chain(rows));
        }
        page + "</html>\n"
    }
}
