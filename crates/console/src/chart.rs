//! A plot of a few lines over the last minutes. Its colours are the style sheet's.

use std::error::Error;

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;

const SIZE: (u32, u32) = (420, 160);
const SHORTEST: f64 = 60.0;
/// The style sheet finds each line by its colour.
const COLOURS: [RGBColor; 2] = [RGBColor(0, 0, 1), RGBColor(0, 0, 2)];

pub(crate) struct Line {
    pub name: &'static str,
    /// Each value with its seconds before now, the oldest first.
    pub points: Vec<(f64, f64)>,
}

pub(crate) fn chart(title: &str, lines: [Line; 2], format: fn(f64) -> String) -> Markup {
    let now = |line: &Line| {
        line.points
            .last()
            .map_or("none".to_owned(), |it| format(it.1))
    };
    html! {
        figure {
            figcaption {
                strong { (title) }
                @for (index, line) in lines.iter().enumerate() {
                    span class={"legend line" (index)} { (line.name) " " b { (now(line)) } }
                }
            }
            // It has nothing but numbers, and the caption has the present ones.
            div aria-hidden="true" { (PreEscaped(draw(&lines, format).unwrap_or_default())) }
        }
    }
}

fn draw(lines: &[Line; 2], format: fn(f64) -> String) -> Result<String, Box<dyn Error>> {
    let points = || lines.iter().flat_map(|line| &line.points);
    let span = points().map(|it| it.0).fold(SHORTEST, f64::max);
    let top = points().map(|it| it.1).fold(0.0, f64::max);
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_right(18)
            .x_label_area_size(26)
            .y_label_area_size(68)
            .build_cartesian_2d(-span..0.0, 0.0..if top > 0.0 { top * 1.1 } else { 1.0 })?;
        (chart.configure_mesh().disable_x_mesh().max_light_lines(0))
            .x_labels(5)
            .y_labels(3)
            .label_style(("sans-serif", 16))
            .x_label_formatter(&|at| match -at {
                ..0.5 => "now".to_owned(),
                seconds => format!("{seconds:.0} s ago"),
            })
            .y_label_formatter(&|value| format(*value))
            .draw()?;
        for (line, colour) in lines.iter().zip(COLOURS).rev() {
            let points = line.points.iter().map(|(age, value)| (-age, *value));
            chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?;
        }
        area.present()?;
    }
    Ok(svg)
}
