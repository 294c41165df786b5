globalThis.Intl ??= {};
