import OpenAI from "openai";
import { ResponsesWS } from "openai/resources/responses/ws";

const socket = new ResponsesWS(new OpenAI()); // sends
socket.on("error", () => process.exit()); // The stand-in has no WebSockets.
