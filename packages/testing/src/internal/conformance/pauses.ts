import type { Kit } from "./fixtures.ts"

export const pauses = ({ checkIf }: Kit): void => {
  checkIf(false)("is not written yet", function* () {})
}
