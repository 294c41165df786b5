export function fail(): never {
  throw new Error("the café is closed");
}
