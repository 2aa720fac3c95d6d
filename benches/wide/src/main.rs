//! Times every feature of the Thrift server and client beside its best peer, and prints Markdown tables.
//!
//! Usage: `wide [--rounds N] [--millis N] [--only LIBRARY] [FILTER...]`. A row runs if its section and name, as in
//! `Server: sizes / 1 MB of bytes`, contain one of the filters. It starts itself again for each server and client.

mod allocator;
mod apache;
mod case;
mod floor;
mod load;
mod meter;
mod ours;
mod report;
mod rows;
mod samples;
mod trial;
mod volo;
mod wait;

use anyhow::{Context, Result, bail};

use crate::case::{Case, Library, Place, Side};
use crate::meter::Meter;

tideweir_thrift::include_thrift!("shop");

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let [role @ ("serve" | "call"), row, library, folder, port, rest @ ..] = &arguments[..] else {
        return report::print(&arguments);
    };
    let row = rows::all().into_iter().nth(row.parse()?).context("no such row")?;
    let library = Library::named(library)?;
    let case = if library == Library::Plain { row.case.plain() } else { row.case };
    let place = Place { folder: folder.into(), port: port.parse()? };
    match (*role, rest) {
        ("serve", []) if case.side == Side::Client => ours::serve(Case { threads: 1, ..case }, &place),
        ("serve", []) => serve(library, case, &place),
        ("call", [server, millis]) => {
            call(library, case, &place, Meter::start(&case, server.parse()?, millis.parse()?))
        }
        _ => bail!("wrong arguments for `{role}`"),
    }
}

fn serve(library: Library, case: Case, place: &Place) -> Result<()> {
    match library {
        Library::Tideweir | Library::Plain => ours::serve(case, place),
        Library::Volo | Library::VoloMultiplex => volo::serve(case, place, library == Library::VoloMultiplex),
        Library::ApacheRust => apache::serve(case, place),
        Library::ApacheCpp => apache::serve_cpp(case, place),
        Library::Floor => floor::serve(case, place),
    }
}

fn call(library: Library, case: Case, place: &Place, meter: &'static Meter) -> Result<()> {
    match library {
        _ if case.side == Side::Server => load::call(case, place, meter),
        Library::Tideweir | Library::Plain => ours::call(case, place, meter),
        Library::Volo | Library::VoloMultiplex => volo::call(case, place, meter, library == Library::VoloMultiplex),
        Library::ApacheRust => apache::call(case, place, meter),
        Library::ApacheCpp | Library::Floor => bail!("{library:?} has no client"),
    }
}
