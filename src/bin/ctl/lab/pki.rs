//! The lab's certificate authority. The tests compile this file too, to mint their own users.

use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// rcgen's default, P-384, takes several times the CPU of the keys that real clusters have.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    /// The authority whose key is `ca.key` in `folder`.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        let key = KeyPair::from_pem(&fs::read_to_string(folder.join("ca.key"))?)?;
        Ok(Self(Issuer::new(Self::params(), key)))
    }

    pub fn params() -> CertificateParams {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "lastcall lab");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
    }

    /// A new certificate followed by its key, in one PEM text as a kubelet stores them.
    pub fn issue(&self, user: &str, group: &str, hosts: &[&str]) -> anyhow::Result<String> {
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        let key = new_key()?;
        Ok(params.signed_by(&key, &self.0)?.pem() + &key.serialize_pem())
    }
}
