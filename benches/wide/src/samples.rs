//! The arguments and results. Peers get theirs by decoding these.

use fastrand::Rng;
use tideweir_thrift::protocol::{Reader, Type, Writer};
use tideweir_thrift::{Bytes, Decode, DecodeError, Encode, Protocol, Str};

use crate::case::Work;
use crate::shop::{Condition, Offer, Page, Price, Product, Query};

const WORDS: &str = "oak walnut steel linen folding adjustable compact outdoor kitchen table lamp shelf chair with and \
                     for two drawers hand finished easy to clean café size guarantee delivered flat in recycled card";

/// One call's argument and the result that it must have.
pub enum Exchange {
    Search(Query, Page),
    Store(Vec<Product>, i64),
    Mirror(Bytes),
    Quote(Str),
}

impl Exchange {
    pub fn of(work: Work) -> Self {
        let rng = &mut Rng::with_seed(1);
        match work {
            Work::Search(limit) => {
                let filters = vec!["in-stock".into(), "ships-to:GB".into()];
                let query = Query { text: words(rng, 3..4), limit: limit as i32, at_most: Some(price(rng)), filters };
                Self::Search(query, page(limit))
            }
            Work::Store(count) => {
                let products = page(count).products;
                let offers = products.iter().map(|product| product.offers.len() as i64).sum();
                Self::Store(products, offers)
            }
            Work::Mirror(len) => Self::Mirror(bytes(rng, len)),
            Work::Quote(len) => Self::Quote(words(rng, len / 6..len / 6 + 1)),
        }
    }

    /// The method's name, the struct of its arguments, and the struct of its result.
    pub fn encode(&self, protocol: Protocol) -> (&'static str, Bytes, Bytes) {
        fn both(protocol: Protocol, argument: &impl Encode, result: &impl Encode) -> (Bytes, Bytes) {
            (protocol.serialize(&Only::<1, _>(argument)), protocol.serialize(&Only::<0, _>(result)))
        }
        let (name, (arguments, result)) = match self {
            Self::Search(query, page) => ("search", both(protocol, query, page)),
            Self::Store(products, offers) => ("store", both(protocol, products, offers)),
            Self::Mirror(data) => ("mirror", both(protocol, data, data)),
            Self::Quote(text) => ("quote", both(protocol, text, text)),
        };
        (name, arguments, result)
    }

    /// Whether `result` holds the right page, however its maps are ordered and its numbers are spelt.
    pub fn is_right_page(&self, protocol: Protocol, result: &Bytes) -> bool {
        let Self::Search(_, page) = self else { return false };
        protocol.deserialize(result).is_ok_and(|Only::<0, Page>(found)| found == *page)
    }
}

/// What every server holds, and searches by taking products in turn.
pub fn catalogue() -> Page {
    let rng = &mut Rng::with_seed(2);
    Page { products: (0..1000).map(|_| product(rng)).collect(), total: 1000 }
}

pub fn first<T: Clone>(products: &[T], count: i32) -> Vec<T> {
    (0..count as usize).map(|index| products[index % products.len()].clone()).collect()
}

/// A value in the binary protocol, for a peer to decode.
pub fn binary(value: &impl Encode) -> Bytes {
    Protocol::Binary.serialize(value)
}

fn page(count: usize) -> Page {
    let all = catalogue();
    Page { products: first(&all.products, count as i32), ..all }
}

fn product(rng: &mut Rng) -> Product {
    let offer = |rng: &mut Rng| Offer {
        seller: words(rng, 1..4),
        price: price(rng),
        condition: Condition(rng.i32(1..4)),
        delivery_days: rng.bool().then(|| rng.i32(1..30)),
    };
    let names = ["brand", "colour", "finish", "material", "room"];
    Product {
        id: rng.i64(0..1 << 40),
        title: words(rng, 3..9),
        description: (rng.u8(..4) > 0).then(|| words(rng, 10..50)),
        rating: f64::from(rng.u8(10..50)) / 10.0,
        categories: (0..rng.u8(1..6)).map(|_| rng.i32(1..20_000)).collect(),
        attributes: names[..rng.usize(2..6)].iter().map(|&name| (name.into(), words(rng, 1..3))).collect(),
        offers: (0..rng.u8(1..4)).map(|_| offer(rng)).collect(),
        thumbnail_hash: rng.bool().then(|| bytes(rng, 20)),
    }
}

fn price(rng: &mut Rng) -> Price {
    Price { cents: rng.i64(99..200_000), currency: "GBP".into() }
}

fn words(rng: &mut Rng, count: std::ops::Range<usize>) -> Str {
    let all: Vec<_> = WORDS.split(' ').collect();
    (0..rng.usize(count)).map(|_| all[rng.usize(..all.len())]).collect::<Vec<_>>().join(" ").into()
}

fn bytes(rng: &mut Rng, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes.into()
}

/// A struct with one field.
struct Only<const ID: i16, T>(T);

impl<const ID: i16, T: Encode> Encode for Only<ID, T> {
    const TYPE: Type = Type::Struct;

    fn encode<W: Writer>(&self, writer: &mut W) {
        let mut fields = writer.write_struct();
        fields.field(ID, &self.0);
        fields.finish();
    }
}

impl<const ID: i16, T: Decode + Default> Decode for Only<ID, T> {
    fn decode<R: Reader>(reader: &mut R) -> Result<Self, DecodeError> {
        let mut value = T::default();
        reader.read_struct("the result", |reader, field| match field.id == ID && field.ty == T::TYPE {
            true => T::decode(reader).map(|read| value = read),
            false => reader.skip(field.ty),
        })?;
        Ok(Self(value))
    }
}
