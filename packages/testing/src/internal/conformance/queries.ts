import type { Kit } from "./fixtures.ts"

export const queries = ({ checkIf }: Kit): void => {
  checkIf(false)("is not written yet", function* () {})
}
