//! A number of machines: a count, or a share of however many there are.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const EXPECTED: &str = "must be a count such as 3, or a percentage from 0% to 100%";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Amount {
    Count(u16),
    Percent(u8),
}

impl Amount {
    /// A percentage rounds down.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count.into(),
            Self::Percent(percent) => total * usize::from(percent) / 100,
        }
    }

    /// As a budget, only zero means none: 10% of five nodes would never let one go.
    pub fn budget_of(self, total: usize) -> usize {
        match self {
            Self::Percent(1..) => self.of(total).max(1),
            _ => self.of(total),
        }
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share| *share <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        }
        .ok_or(EXPECTED)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl TryFrom<IntOrString> for Amount {
    type Error = &'static str;

    fn try_from(value: IntOrString) -> Result<Self, Self::Error> {
        match value {
            IntOrString::Int(count) => count.try_into().map(Self::Count).or(Err(EXPECTED)),
            IntOrString::String(text) => text.parse(),
        }
    }
}

impl From<Amount> for IntOrString {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => Self::Int(count.into()),
            Amount::Percent(_) => Self::String(amount.to_string()),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self >= 0 && self <= 65535 \
                         : self.matches('^((100|[0-9]{1,2})%|[0-9]{1,4})$')",
                "message": EXPECTED,
            }],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_rounds_down_but_a_budget_not_to_zero() {
        for (text, total, share, budget) in
            [("40%", 2, 0, 1), ("10%", 29, 2, 2), ("0%", 50, 0, 0), ("0", 5, 0, 0), ("7", 5, 7, 7)]
        {
            let amount: Amount = text.parse().unwrap();
            assert_eq!((amount.of(total), amount.budget_of(total)), (share, budget), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_neither_count_nor_percentage() {
        for text in ["", "%", "-1", "101%", "1.5", "ten", "10 %"] {
            assert!(text.parse::<Amount>().is_err(), "{text}");
        }
    }
}
