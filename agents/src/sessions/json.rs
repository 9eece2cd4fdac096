use std::borrow::Cow;

use jiff::Timestamp;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};
use serde_json_borrow::Value;

/// A view of a row in which a field that is missing, or has another type than it had, is merely empty.
#[derive(Clone, Copy, Serialize)]
pub struct Json<'a>(pub(super) &'a Value<'a>);

impl<'a> Json<'a> {
    pub(super) fn at(self, key: &str) -> Self {
        Self(self.0.as_object().and_then(|object| object.get(key)).unwrap_or(&Value::Null))
    }

    /// The first of `keys` that is there.
    pub(super) fn any(self, keys: &[&str]) -> Self {
        keys.iter().map(|key| self.at(key)).find(|it| it.exists()).unwrap_or(Self(&Value::Null))
    }

    pub(super) fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    pub(super) fn exists(self) -> bool {
        !self.0.is_null()
    }

    pub(super) fn is_true(self) -> bool {
        self.0.as_bool() == Some(true)
    }

    pub(super) fn is_false(self) -> bool {
        self.0.as_bool() == Some(false)
    }

    pub(super) fn text(self) -> &'a str {
        self.0.as_str().unwrap_or_default()
    }

    /// A string that is not empty.
    pub(super) fn word(self) -> Option<&'a str> {
        self.0.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn owned(self) -> Option<String> {
        self.word().map(str::to_owned)
    }

    /// Bounded, so that no sum of counts overflows.
    pub(super) fn count(self) -> u64 {
        self.amount().filter(|count| *count < 1e12).unwrap_or(0.0) as u64
    }

    pub(super) fn integer(self) -> Option<i64> {
        self.0.as_i64()
    }

    pub(super) fn amount(self) -> Option<f64> {
        self.0.as_f64().filter(|amount| *amount > 0.0)
    }

    /// RFC 3339, or milliseconds since 1970.
    pub(super) fn time(self) -> Option<Timestamp> {
        self.integer().map_or_else(|| self.word()?.parse().ok(), |millis| Timestamp::from_millisecond(millis).ok())
    }

    /// The variant that it names.
    pub(super) fn variant<T: Deserialize<'a>>(self) -> Option<T> {
        T::deserialize(StrDeserializer::<Error>::new(self.text())).ok()
    }

    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        self.0.as_array().unwrap_or_default().iter().map(Self)
    }

    pub(super) fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.0.iter_object().into_iter().flatten().map(|(key, value)| (key, Self(value)))
    }

    /// A string, or the text of a list of content blocks.
    pub(super) fn prose(self) -> Cow<'a, str> {
        let mut parts = self.items().filter_map(|block| block.word().or(block.at("text").word()));
        let first = Cow::from(self.word().or_else(|| parts.next()).unwrap_or_default());
        parts.fold(first, |text, part| text + "\n" + part)
    }

    /// Every string in it.
    pub fn for_each_text(self, visit: &mut impl FnMut(&'a str)) {
        match self.word() {
            Some(text) => visit(text),
            None => self.items().chain(self.fields().map(|(_, it)| it)).for_each(|it| it.for_each_text(visit)),
        }
    }
}
