// `TextEncoder` and `TextDecoder` for QuickJS, for UTF-8. The engine's own base64 and URI functions do the looping.

const NOT_ASCII = /[\x80-\uffff]/;
const UTF8_LABEL = /^\s*(utf-?8|unicode-1-1-utf-8|unicode(11|20)utf8|x-unicode20utf8)\s*$/i;

// These match bytes, a character each. A prefix is a sequence that lacks its end.
const PREFIX = String.raw`(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]?|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf]|[\xc2-\xf4]`;
const SEQUENCE = String.raw`(?:(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf]|[\xc2-\xdf])[\x80-\xbf]`;
const SEQUENCE_OR_FAULT = new RegExp(String.raw`(${SEQUENCE})|${PREFIX}|[\x80-\xff]`, "g");
const PREFIX_AT_END = new RegExp(`(?:${PREFIX})$`);
const REPLACEMENT_BYTES = "\xef\xbf\xbd";

function encode(text) {
  return Uint8Array.fromBase64(btoa(NOT_ASCII.test(text) ? unescape(encodeURIComponent(text.toWellFormed())) : text));
}

function decode(binary, fatal) {
  if (!NOT_ASCII.test(binary)) return binary;
  try {
    return decodeURIComponent(escape(binary));
  } catch {
    if (fatal) throw new TypeError("the bytes are not valid UTF-8");
    return decodeURIComponent(escape(binary.replace(SEQUENCE_OR_FAULT, (_, valid) => valid ?? REPLACEMENT_BYTES)));
  }
}

function bytesOf(source) {
  if (source instanceof Uint8Array) return source;
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new TypeError("decode takes an ArrayBuffer or a view of one");
}

globalThis.TextEncoder = class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  encode(text = "") {
    return encode(`${text}`);
  }

  encodeInto(text, destination) {
    const bytes = encode(`${text}`);
    let written = Math.min(bytes.length, destination.length);
    while ((bytes[written] & 0xc0) === 0x80) written--;
    const fitting = bytes.subarray(0, written);
    destination.set(fitting);
    return { read: decode(atob(fitting.toBase64())).length, written };
  }
};

globalThis.TextDecoder = class TextDecoder {
  #unfinished = "";
  #isAtStart = true;

  constructor(label = "utf-8", options) {
    if (!UTF8_LABEL.test(label)) {
      throw new RangeError(`to decode ${label}, put "mortise": { "engine": "starlingmonkey" } in package.json`);
    }
    this.fatal = Boolean(options?.fatal);
    this.ignoreBOM = Boolean(options?.ignoreBOM);
  }

  get encoding() {
    return "utf-8";
  }

  decode(source, options) {
    let binary = source === undefined ? this.#unfinished : this.#unfinished + atob(bytesOf(source).toBase64());
    const dropsBom = this.#isAtStart && !this.ignoreBOM;
    this.#unfinished = options?.stream ? (PREFIX_AT_END.exec(binary.slice(-3))?.[0] ?? "") : "";
    if (this.#unfinished !== "") binary = binary.slice(0, -this.#unfinished.length);
    this.#isAtStart = !options?.stream || (this.#isAtStart && binary === "");
    const text = decode(binary, this.fatal);
    return dropsBom && text.startsWith("\ufeff") ? text.slice(1) : text;
  }
};
