// The interface of a language model: one text, whose states stay on the device.

const TOKENS_PER_STEP = 192;

function checkTokens(given, length) {
  if (!Array.isArray(given) && !ArrayBuffer.isView(given))
    throw new TypeError("the tokens must be an array of whole numbers, which the model's tokeniser gives");
  const tokens = Array.from(given, (token) => (typeof token === "bigint" ? Number(token) : token));
  const wrong = tokens.findIndex((token) => !Number.isInteger(token) || token < 0 || token >= LANGUAGE.vocabulary);
  if (wrong >= 0)
    throw new RangeError(`there is no token ${JSON.stringify(tokens[wrong])}: the vocabulary has ${LANGUAGE.vocabulary}`);
  if (tokens.length === 0) throw new RangeError("there are no tokens to feed");
  if (length + tokens.length > LANGUAGE.context)
    throw new RangeError(`the text has ${length + tokens.length} tokens, but the context holds ${LANGUAGE.context}`);
  return tokens;
}

function interfaceOf(inTurn) {
  let length = 0;
  let pages = 0;

  function clear(runner) {
    runner.dropStates();
    length = pages = 0;
  }

  async function step(runner, tokens) {
    const needed = Math.ceil((length + tokens.length) / LANGUAGE.page_tokens) + 1;
    const most = Math.ceil(LANGUAGE.context / LANGUAGE.page_tokens) + 1;
    if (needed > pages) pages = Math.min(Math.ceil(1.5 * needed), most);
    const states = INPUTS.slice(2).map(({ dims }) => ({
      dims: dims.map((extent) => (typeof extent === "string" ? pages : extent)),
    }));
    const [logits] = await runner.run([
      { data: BigInt64Array.from(tokens, BigInt), dims: [tokens.length] },
      { data: BigInt64Array.of(BigInt(length)), dims: [] },
      ...states,
    ]);
    length += tokens.length;
    return new Float32Array(logits.buffer);
  }

  async function feed(runner, given) {
    const tokens = checkTokens(given, length);
    try {
      let logits;
      while (tokens.length > 0) logits = await step(runner, tokens.splice(0, TOKENS_PER_STEP));
      return logits;
    } catch (error) {
      // Some layers may have taken the tokens, and others not.
      clear(runner);
      throw error;
    }
  }

  return {
    context: LANGUAGE.context,
    vocabulary: LANGUAGE.vocabulary,
    endTokens: [...LANGUAGE.end_tokens],
    get length() {
      return length;
    },
    feed: (tokens) => inTurn((runner) => feed(runner, tokens)),
    clear: () => inTurn(clear),
  };
}
