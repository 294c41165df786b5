export function crash(): never {
  throw new Error("crashed on purpose");
}
