//! The sections as one web page. `maud` escapes every value, and the page's own policy lets it run
//! no script and fetch nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::sections::{Align, Kind, Row, Section};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn page(table: &str, sections: &[Section]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (table) " · bayou inspect" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (table) }
                @for section in sections {
                    section {
                        h2 { (section.title) }
                        @if let Some(note) = &section.note { p { (note) } }
                        (body(section))
                    }
                }
            }
        }
    };
    page.into_string()
}

fn body(section: &Section) -> Markup {
    let pairs = section.rows.iter().filter_map(|row| row.cells.first().zip(row.cells.last()));
    html! {
        @match section.kind {
            Kind::Facts => dl { @for (name, value) in pairs { dt { (name) } dd { (value) } } },
            Kind::Statements => @for (statement, reason) in pairs {
                p { (reason) }
                pre { code { (statement) } }
            },
            Kind::Chart => table {
                tr { @for (name, align) in section.columns { th class=(class(*align)) { (name) } } }
                @for row in &section.rows { (line(section, row)) }
            },
        }
    }
}

fn line(section: &Section, row: &Row) -> Markup {
    let mut cells = row.cells.iter();
    html! {
        tr {
            @for (_, align) in section.columns {
                td class=(class(*align)) {
                    @if *align == Align::Bar {
                        svg width="100%" height="14" aria-hidden="true" {
                            rect width=(format!("{:.1}%", section.share(row) * 100.0)) height="14" rx="2" {}
                        }
                    } @else if let Some(cell) = cells.next() { (cell) }
                }
            }
        }
    }
}

fn class(align: Align) -> &'static str {
    match align {
        Align::Left => "text",
        Align::Right => "number",
        Align::Bar => "bar",
    }
}
