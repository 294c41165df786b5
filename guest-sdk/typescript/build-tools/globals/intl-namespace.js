// FormatJS's polyfills add themselves to this.

globalThis.Intl ??= {};
