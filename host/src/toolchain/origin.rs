//! Names a component after what it was built from, where its bytes differ with every build.
//!
//! A Python or JavaScript component is a snapshot of an interpreter's memory, with clock readings and random seeds in
//! it. So a build ends it with a custom section: the digest of all that went in, and that of the bytes before.

use sha2::{Digest, Sha256};

/// A custom section's id, its size, and its name with the name's length.
const HEAD: &[u8] = b"\x00\x4f\x0emortise-origin";
const DIGEST_BYTES: usize = 32;

pub(super) fn append(component: &mut Vec<u8>, inputs: &[u8]) {
    let seal = Sha256::digest(&component);
    component.extend([HEAD, &Sha256::digest(inputs), &seal].concat());
}

/// The digest of the build's inputs, in hex. None if there is no such section, or if a tool has since changed the bytes.
pub fn origin(component: &[u8]) -> Option<String> {
    let (body, section) = component.split_at(component.len().checked_sub(HEAD.len() + 2 * DIGEST_BYTES)?);
    let (inputs, seal) = section.strip_prefix(HEAD)?.split_at(DIGEST_BYTES);
    (Sha256::digest(body)[..] == *seal).then(|| hex::encode(inputs))
}

#[cfg(test)]
mod tests {
    use super::{append, origin};

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn an_origin_holds_only_for_the_bytes_that_were_built() {
        let mut component = EMPTY_COMPONENT.to_vec();
        assert_eq!(origin(&component), None);
        append(&mut component, b"abc");
        wasmparser::validate(&component).unwrap();
        assert_eq!(origin(&component).unwrap(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
        component[5] ^= 1;
        assert_eq!(origin(&component), None);
    }
}
