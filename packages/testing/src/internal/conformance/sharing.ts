import type { Kit } from "./fixtures.ts"

export const sharing = ({ checkIf }: Kit): void => {
  checkIf(false)("is not written yet", function* () {})
}
