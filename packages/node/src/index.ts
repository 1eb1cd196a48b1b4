export * as Cli from "./Cli.ts"
export * as NodeStorage from "./NodeStorage.ts"
