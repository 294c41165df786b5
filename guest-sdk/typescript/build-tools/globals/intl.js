// Makes FormatJS refuse a locale that was not bundled, where it would silently use another, and keeps its formats.

const MAX_CACHED_FORMATS = 256;
const DEFAULT_LOCALE = "en-US";

/** The region decides as much as the language: en-GB writes a date in another order than en. */
const likelyName = (locale) => new Intl.Locale(locale).maximize().baseName;

/* global mortiseCalendars -- from each locale in the bundle to its usual calendar; the build defines it */
const bundled = new Map(Object.entries(mortiseCalendars).map(([locale, calendar]) => [likelyName(locale), calendar]));
const accepted = new Set(Object.keys(mortiseCalendars));

/** Only the first choice counts, because an engine with every locale would use that. */
function requireBundled(locales = DEFAULT_LOCALE) {
  if (accepted.has(locales)) return locales;
  const [locale = DEFAULT_LOCALE] = Intl.getCanonicalLocales(locales);
  if (!bundled.has(likelyName(locale))) {
    throw new RangeError(
      `the locale ${locale} is not in this plugin: add it to "mortise": { "locales": [] } in package.json`,
    );
  }
  if (accepted.size < MAX_CACHED_FORMATS) accepted.add(locale);
  return locale;
}

/** Making a format takes far longer than using one, and date libraries make the same ones for every record. */
function cached(make) {
  const made = new Map();
  return (locales, options) => {
    const locale = requireBundled(locales);
    if (!isPlain(options)) return make(locale, options);
    const key = locale + JSON.stringify(options);
    if (!made.has(key)) {
      if (made.size === MAX_CACHED_FORMATS) made.clear();
      made.set(key, make(locale, options));
    }
    return made.get(key);
  };
}

/** Whether JSON tells these options from all others. */
function isPlain(options = {}) {
  const isPlainValue = (value) => ["string", "boolean", "undefined"].includes(typeof value) || Number.isFinite(value);
  return (
    options !== null &&
    Object.getPrototypeOf(options) === Object.prototype &&
    Object.values(options).every(isPlainValue)
  );
}

/** FormatJS would use the Gregorian calendar in place of any that it lacks. */
function makeDateTimeFormat(locale, options) {
  let format;
  try {
    format = new DateTimeFormat(locale, options);
  } catch (error) {
    if (error.message !== "Invalid timeZoneName") throw error;
    throw new RangeError(`Invalid time zone specified: ${options.timeZone}`, { cause: error });
  }
  const calendar = options?.calendar ?? new Intl.Locale(locale).calendar ?? bundled.get(likelyName(locale));
  if (format.resolvedOptions().calendar !== calendar) {
    throw new RangeError(`the ${calendar} calendar is not available: pass { calendar: "gregory" }`);
  }
  // V8 writes a plain space before "AM", and libraries that parse this text expect one.
  const formatDate = format.format;
  return Object.defineProperty(format, "format", {
    value: (date) => formatDate(date).replaceAll("\u202f", " "),
    configurable: true,
  });
}

const { DateTimeFormat, NumberFormat, PluralRules } = Intl;
const formats = {
  DateTimeFormat: cached(makeDateTimeFormat),
  NumberFormat: cached((locale, options) => new NumberFormat(locale, options)),
  PluralRules: cached((locale, options) => new PluralRules(locale, options)),
};

for (const [name, make] of Object.entries(formats)) {
  const Service = Intl[name];
  Intl[name] = new Proxy(Service, {
    apply: (_, __, [locales, options]) => make(locales, options),
    construct: (_, [locales, options], Kind) =>
      Kind === Intl[name]
        ? make(locales, options)
        : Reflect.construct(Service, [requireBundled(locales), options], Kind),
  });
}

for (const { prototype } of [Number, BigInt]) {
  prototype.toLocaleString = function toLocaleString(locales, options) {
    return formats.NumberFormat(locales, options).format(this.valueOf());
  };
}

const DATE = { asks: ["weekday", "year", "month", "day"], style: "dateStyle", shows: ["year", "month", "day"] };
const TIME = {
  asks: ["dayPeriod", "hour", "minute", "second", "fractionalSecondDigits"],
  style: "timeStyle",
  shows: ["hour", "minute", "second"],
};

/** As ECMA-402 has it, a method shows its usual fields unless the options ask for one of its own kind. */
for (const [name, kinds] of Object.entries({
  toLocaleString: [DATE, TIME],
  toLocaleDateString: [DATE],
  toLocaleTimeString: [TIME],
})) {
  const asks = kinds.flatMap((kind) => [...kind.asks, kind.style]);
  const usual = Object.fromEntries(kinds.flatMap(({ shows }) => shows.map((field) => [field, "numeric"])));
  const refused = [DATE, TIME].find((kind) => !kinds.includes(kind))?.style;
  const withUsual = (options) => (isPlain(options) ? { ...options, ...usual } : { __proto__: options, ...usual });
  Date.prototype[name] = function (locales, options = {}) {
    if (Number.isNaN(this.getTime())) return "Invalid Date";
    if (refused && options[refused] !== undefined) throw new TypeError(`${name} does not take ${refused}`);
    const isAsked = asks.some((field) => options[field] !== undefined);
    return formats.DateTimeFormat(locales, isAsked ? options : withUsual(options)).format(this);
  };
}
