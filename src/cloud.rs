//! The clouds whose spot machines lastcall knows.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Aws,
    Azure,
    Gcp,
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Aws, Self::Azure, Self::Gcp];

    /// The cloud that a Node's `spec.providerID` names.
    pub fn of_provider_id(provider_id: &str) -> Option<Self> {
        match provider_id.split_once("://")?.0 {
            "aws" => Some(Self::Aws),
            "azure" => Some(Self::Azure),
            "gce" => Some(Self::Gcp),
            _ => None,
        }
    }

    /// How long before the end of a spot machine notice usually comes; the shortest if it is unknown.
    pub fn usual_warning(cloud: Option<Self>) -> Duration {
        Duration::from_secs(if cloud == Some(Self::Aws) { 120 } else { 30 })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Azure => "azure",
            Self::Gcp => "gcp",
        }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provider_id_names_its_cloud_by_scheme_alone() {
        for (provider_id, cloud) in [
            ("aws:///us-east-1a/i-0123", Some(Cloud::Aws)),
            ("azure:///subscriptions/s/resourceGroups/g", Some(Cloud::Azure)),
            ("gce://project/zone/aws", Some(Cloud::Gcp)),
            ("kind://docker/aws", None),
            ("aws", None),
            ("", None),
        ] {
            assert_eq!(Cloud::of_provider_id(provider_id), cloud, "{provider_id}");
        }
    }
}
