import { Relay } from "eventfold"
import { NatsPublisher } from "eventfold/nats"
import * as Cli from "eventfold/node/Cli"

export default Cli.make({
  followers: [Relay.make({ name: "relay", destination: process.env["STREAM"] })],
  layer: NatsPublisher.layer()
})
