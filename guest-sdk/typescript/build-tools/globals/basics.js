// Where QuickJS's own globals differ from a worker's.

globalThis.self = globalThis;

// The default of 10 would often lose the plugin's own frame.
Error.stackTraceLimit = 64;

// The engine counts from when the plugin was built, on another clock.
const builtIn = globalThis.performance;
const now = () => builtIn.now() + builtIn.timeOrigin;
let timeOrigin;
Object.defineProperty(globalThis, "performance", {
  configurable: true,
  writable: true,
  value: {
    now,
    get timeOrigin() {
      return (timeOrigin ??= Date.now() - now());
    },
  },
});
