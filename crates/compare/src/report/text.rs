//! A report for a terminal.

use std::fmt;

use super::{CAUTION, Report, percent};

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings()
            .iter()
            .try_for_each(|it| writeln!(out, "{it}"))?;
        writeln!(out)?;
        for [name, requests, errors, p50, p90, p99, label] in self.sides() {
            writeln!(
                out,
                "{name:3} {requests:>9} {errors:>7} {p50:>11} {p90:>11} {p99:>11}  {label}"
            )?;
        }
        for distribution in &self.distributions {
            writeln!(out, "\n{}", distribution.title())?;
            let labels = distribution
                .bins
                .iter()
                .filter(|_| distribution.medians.is_none());
            for bin in labels {
                writeln!(
                    out,
                    "  {:>7} to {:>7}  {}",
                    percent(bin.old),
                    percent(bin.new),
                    bin.label
                )?;
            }
        }
        for it in &self.examples {
            writeln!(out, "\n{}: {}", it.place, it.kind)?;
            writeln!(
                out,
                "  request  {}\n  old      {}\n  new      {}",
                it.request, it.old, it.new
            )?;
        }
        writeln!(out, "\n{} {CAUTION}", self.verdict())
    }
}
