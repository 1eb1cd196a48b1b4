export * as SqlStorage from "./SqlStorage.ts"
