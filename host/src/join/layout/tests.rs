use super::*;

fn bytes(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

#[test]
fn rows_are_pinned() {
    let plain = StoredRow { value: Some(b"{}"), ..StoredRow::default() };
    let full = StoredRow { at: Some(Timestamp(1)), matches: 3, rank: b"v", lookups: b"xy", value: Some(b"1") };
    for (row, stored) in
        [(plain, &b"\0{}"[..]), (full, b"\x0f\x80\0\0\0\0\0\0\x01\x03\x01v\x02xy1"), (StoredRow::default(), b"\x10")]
    {
        assert_eq!(bytes(|out| row.encode(out)), stored);
        assert_eq!(StoredRow::decode(stored), Ok(row));
    }
}

#[test]
fn places_are_pinned_and_sort_as_bytes() {
    let places = [(-1, u64::MAX), (0, 0), (0, 255), (0, 256), (1, 1)];
    let places = places.map(|(at, number)| RowPosition { at: Timestamp(at), number });
    let keys = places.map(|position| bytes(|out| position.encode(out)));
    assert_eq!(keys[3], [0x80, 0, 0, 0, 0, 0, 0, 0, 2, 1, 0]);
    assert!(keys.is_sorted());
    assert_eq!(keys.map(|key| RowPosition::decode(&key).unwrap()), places);
}

#[test]
fn notes_are_pinned() {
    for (is_match, output, stored) in
        [(true, Some(MAIN), &b"\x03"[..]), (false, Some("x"), b"\x02x"), (true, None, b"\x01")]
    {
        let entry = EmittedRow { is_match, output, mark: None };
        assert_eq!(bytes(|out| entry.encode(out)), stored);
        assert_eq!(EmittedRow::decode(stored), Ok(entry));
    }
    for (mark, stored) in [(RowIdentity::Key(b"k"), b"\x07\x01k"), (RowIdentity::Value(b"v"), b"\x0b\x01v")] {
        let entry = EmittedRow { is_match: true, output: Some(MAIN), mark: Some(mark) };
        assert_eq!(bytes(|out| entry.encode(out)), stored);
        assert_eq!(EmittedRow::decode(stored), Ok(entry));
    }
    assert_eq!(bytes(|out| emitted_key([Some(&b"a"[..]), None].into_iter(), out)), b"\x02a\0");
}

#[test]
fn tasks_are_pinned() {
    let position = |at, number| RowPosition { at: Timestamp(at), number };
    let span = |kind| Span { kind, first: position(1, 2), last: position(3, 4) };
    let pairing = Pairing {
        left: span(BufferKind::Left),
        right: span(BufferKind::FiredRight),
        next_right: position(1, 5),
        marks: [true, false],
    };
    let release = Release { rows: span(BufferKind::Right), outer: true, disposition: Disposition::Retire };
    let work = Work {
        passes: [Pass::Pair(pairing), Pass::Release(release)].into(),
        window: Some((Timestamp(1), Timestamp(4))),
        correction: true,
        slides: Some(Slides { next: 1, last: 2, late: None, kept_from: -1 }),
    };
    let stored = "0200000202060403020206040205010001010202060401020102080101020400 01".replace(' ', "");
    assert_eq!(hex::encode(bytes(|out| encode(&work, out))), stored);

    let change =
        Change { input: 1, id: vec![7], new: vec![8], matches: 2, positions: vec![vec![9]], ..Change::default() };
    assert_eq!(bytes(|out| encode(&change, out)), [1, 1, 7, 0, 1, 8, 0, 0, 2, 0, 1, 1, 9]);
}

#[test]
fn sessions_and_listings_are_pinned() {
    let session = Session { start: Timestamp(1), fired: true, parts: vec![(Timestamp(1), Timestamp(2))] };
    assert_eq!(bytes(|out| encode(&session, out)), [2, 1, 1, 2, 4]);

    let retention = Retention { ttl: Millis(3), renewed: Some(Timestamp(4)), snapshot: false };
    let entry = DirectoryEntry { key: Some(b"k"), rank: b"v", retention: Some(retention) };
    assert_eq!(bytes(|out| encode(&entry, out)), [1, 1, b'k', 1, b'v', 1, 6, 1, 8, 0]);
    assert_eq!([directory_key(None, b"k"), directory_key(Some(InputId(1)), b"k")], [b"\0k", b"\x02k"]);
}
