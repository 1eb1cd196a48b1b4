import type { Kit } from "./fixtures.ts"

export const keyed = ({ checkIf }: Kit): void => {
  checkIf(false)("is not written yet", function* () {})
}
