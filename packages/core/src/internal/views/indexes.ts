export { storedCondition } from "./conditions.ts"
