import { Relay } from "eventfold"
import { NatsPublisher } from "eventfold/nats"
import { Cli } from "eventfold/node"

export default Cli.make({
  followers: [Relay.make({ name: "relay", destination: process.env["STREAM"] })],
  layer: NatsPublisher.layer()
})
