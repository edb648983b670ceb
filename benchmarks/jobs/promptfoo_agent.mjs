// The job's agent as a promptfoo provider. JavaScript runs in promptfoo's own process; Python would not.

const lookUp = ({ sku, field }) => `Found for ${sku}: its ${field} is 12`;

export default class ShopAgent {
  constructor({ config }) {
    this.config = config;
  }

  id() {
    return "shop-agent";
  }

  async callApi(question) {
    const messages = [
      { role: "system", content: this.config.systemPrompt },
      { role: "user", content: question },
    ];
    for (let toolCalls = 0; ; toolCalls++) {
      const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ model: "gpt-4o-mini", messages, tools: [this.config.tool] }),
      });
      const body = await reply.json();
      if (!reply.ok) {
        // From these, promptfoo's scheduler sees a rate limit, lowers its concurrency and tries again.
        const http = { status: reply.status, headers: Object.fromEntries(reply.headers) };
        return { error: `${reply.status} ${body.error.message}`, metadata: { http } };
      }
      const { message } = body.choices[0];
      if (!message.tool_calls) return { output: message.content, metadata: { toolCalls } };
      const [call] = message.tool_calls;
      const content = lookUp(JSON.parse(call.function.arguments));
      messages.push(message, { role: "tool", tool_call_id: call.id, content });
    }
  }
}
