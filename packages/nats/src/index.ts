export * as NatsPublisher from "./NatsPublisher.ts"
