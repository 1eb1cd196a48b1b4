import type { Kit } from "./fixtures.ts"

export const live = ({ checkIf }: Kit): void => {
  checkIf(false)("is not written yet", function* () {})
}
