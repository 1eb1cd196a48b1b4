import type { Kit } from "./fixtures.ts"

export const partitions = ({ checkIf }: Kit): void => {
  checkIf(false)("is not written yet", function* () {})
}
