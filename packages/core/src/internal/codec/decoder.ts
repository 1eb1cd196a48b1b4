import type { Decoder, Selected, Selection } from "../../EventCodec.ts"
import { makeEventCodec, rawDecoder } from "./events.ts"

/** The decoder for a selection of events. */
export const decoderFor = <const Events extends Selection>(events: Events, owner?: string): Decoder<Selected<Events>> =>
  (events === "all" ? rawDecoder : makeEventCodec(events, owner)) as Decoder<Selected<Events>> // the same two cases as in `Selected`
