#include <CLI/CLI.hpp>
#include <cstdio>

#include "commands.h"
#include "entry.h"

namespace {

using tw::cli::CommandLine;

using Action = void (*)(const CommandLine&);

void add_context(CLI::App& command, CommandLine& args) {
  command.add_option("--context", args.options.context,
                     "The most tokens in a language model's text (default: the model's)");
}

void add_checkpoint_options(CLI::App& command, CommandLine& args) {
  tw::llm::CheckpointOptions& checkpoint = args.language.checkpoint;
  command.add_option("--quantize", checkpoint.quantize,
                     "q8_0 or q4_k, for a language model in floats");
  command
      .add_option("--cache-type", checkpoint.cache_type,
                  "f16, or q8_0 for a smaller key-value cache")
      ->capture_default_str();
  command
      .add_option(
          "--lora", args.adapters,
          "A LoRA adapter. One with a name is only for requests that give it as their model")
      ->type_name("[NAME=]PATH")
      ->allow_extra_args(false);
}

CLI::App* add_command(CLI::App& app, const char* name, const char* about, CommandLine& args,
                      Action action) {
  CLI::App* command = app.add_subcommand(name, about);
  command
      ->add_option("model", args.model,
                   "An ONNX or GGUF file, a Hugging Face folder or name, a kernel in a .py file, "
                   "or an export")
      ->required();
  command->add_option("--function", args.function, "Which kernel of the file (default: main)");
  command->add_option("--threads", args.options.threads,
                      "How many threads to run on (default: all available)");
  command
      ->add_option("--target", args.options.target,
                   "cpu, x86-64-v3[-vnni], x86-64-v4[-vnni], aarch64[-dotprod|-i8mm], wasm, "
                   "opencl, cuda[-tf32], metal or wgsl")
      ->capture_default_str();
  command->add_option("--shape", args.shapes, "Fix an input's shape, as in image=1,3,224,224")
      ->type_name("NAME=DIMS")
      ->allow_extra_args(false);
  command->add_flag("!--no-winograd", args.options.winograd,
                    "Trade speed for memory in 3x3 convolutions");
  command
      ->add_option("--op", args.ops,
                   "Bind an operator to a TensorIR function, as in my.domain::Op=op.py")
      ->type_name("OP=FILE[:FUNCTION]")
      ->allow_extra_args(false);
  command->callback([&args, action] { action(args); });
  return command;
}

void add_inputs(CLI::App& command, CommandLine& args) {
  command.add_option(
      "inputs", args.inputs,
      "An .npz file of named arrays, NAME=FILE.npy, or .npy files in the order of the inputs; "
      "NAME=NUMBER for a kernel's scalars and sizes");
}

void add_export(CLI::App& app, CommandLine& args) {
  CLI::App* command = add_command(app, "export", "Write a model as a small C library", args,
                                  tw::cli::export_command);
  command->add_option("-o,--output", args.output, "The folder to write")->required();
  add_checkpoint_options(*command, args);
  add_context(*command, args);
  command->add_option("--name", args.exporting.name, "What to call its files and functions after");
  CLI::Option* single = command->get_option("--target");
  const std::string about = single->get_description() + "; with several, it picks when it loads";
  command->remove_option(single);
  command->add_option("--target", args.exporting.targets, about)->allow_extra_args(false);
  command->get_option("--threads")
      ->description("How many threads to divide the work for; it runs on any number (default: 4)");
}

CLI::App* add_language_command(CLI::App& app, const char* name, const char* about,
                               CommandLine& args, Action action) {
  CLI::App* command = app.add_subcommand(name, about);
  command->add_option("model", args.model, "A GGUF file, a Hugging Face folder or hf://OWNER/NAME")
      ->required();
  add_checkpoint_options(*command, args);
  command
      ->add_option("--projector", args.language.checkpoint.projector,
                   "A GGUF file's tower for pictures (mmproj)")
      ->type_name("FILE");
  command
      ->add_option("--image-tokens", args.language.image_tokens,
                   "Shrink each picture to take no more, or one tile")
      ->capture_default_str();
  command->add_option("--threads", args.options.threads,
                      "How many threads to run on (default: all available)");
  command->add_option("--target", args.options.target, "cpu, x86-64-v3[-vnni] or x86-64-v4[-vnni]")
      ->capture_default_str();
  add_context(*command, args);
  command->add_option("--chat-template", args.template_file, "Jinja to run in place of the model's")
      ->type_name("FILE");
  command->add_option("--draft", args.language.draft, "A smaller model to guess ahead with")
      ->type_name("FILE");
  command
      ->add_option("--cache-bytes", args.language.cache_bytes,
                   "Bound the key-value cache, as in 2GB")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
  command->add_flag("!--no-speculation", args.generation.speculates,
                    "Never guess ahead. The text is the same");
  command->callback([&args, action] { action(args); });
  return command;
}

CLI::App* add_text_command(CLI::App& app, const char* name, const char* about, CommandLine& args,
                           Action action) {
  tw::llm::Sampling& sampling = args.generation.sampling;
  tw::llm::AnswerFormat& format = args.generation.format;
  CLI::App* command = add_language_command(app, name, about, args, action);
  command->add_option("prompt", args.prompt, "By default, it comes from standard input");
  command->add_option("-n,--max-tokens", args.generation.max_tokens, "The most tokens to write")
      ->capture_default_str();
  command->add_option("--temperature", sampling.temperature, "0 takes the likeliest token")
      ->capture_default_str();
  command->add_option("--top-k", sampling.top_k, "Sample from this many tokens (default: all)");
  command->add_option("--top-p", sampling.top_p,
                      "Sample from the tokens that make up this probability");
  command->add_option("--min-p", sampling.min_p,
                      "Drop tokens less likely than this share of the best");
  command->add_option("--seed", sampling.seed, "For sampling (default: 0)")
      ->check(CLI::NonNegativeNumber);
  command->add_option("--repetition-penalty", sampling.repetition_penalty,
                      "Above 1, tokens that are in the text get less likely");
  command->add_option("--presence-penalty", sampling.presence_penalty,
                      "Taken off the logit of each token written so far");
  command->add_option("--frequency-penalty", sampling.frequency_penalty,
                      "The same, for each time that it was written");
  command->add_option("--stop", args.generation.stop, "End before this string")
      ->allow_extra_args(false);
  command->add_flag("--json", format.json, "Write a valid JSON object or array, and nothing else");
  command->add_option("--schema", args.schema_file, "Write JSON that follows this JSON Schema")
      ->type_name("FILE");
  command->add_option("--grammar", args.grammar_file, "Follow this grammar in GBNF")
      ->type_name("FILE");
  command->add_option("--regex", format.regex, "Match this regular expression");
  return command;
}

void add_serve(CLI::App& app, CommandLine& args) {
  tw::server::ServerOptions& serving = args.serving;
  CLI::App* command = add_language_command(app, "serve", "Serve a language model with OpenAI's API",
                                           args, tw::cli::serve_command);
  command->add_option("--host", serving.host, "The address to listen on")->capture_default_str();
  command->add_option("--port", serving.port, "0 takes any that is free")
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  command->add_option("--api-key", serving.api_key, "What clients must send as their bearer token")
      ->envname("TILEWRIGHT_API_KEY");
  command
      ->add_option("--allow-origin", serving.origins, "Trust this site, as in https://app.example")
      ->allow_extra_args(false);
  command->add_option("--queue", serving.queue, "The most replies that may be under way or waiting")
      ->check(CLI::Range(1, 4096))
      ->capture_default_str();
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Tilewright compiles models to native code.", "tilewright");
  app.set_version_flag("--version", TILEWRIGHT_VERSION);
  app.require_subcommand(1);
  CommandLine args;

  CLI::App* run =
      add_command(app, "run", "Run a model on arrays from files", args, tw::cli::run_command);
  add_inputs(*run, args);
  run->add_option("-o,--output", args.output,
                  "The .npz or .npy file to write (default: print a summary)");

  CLI::App* bench = add_command(app, "bench", "Time a model; inputs that are left out are random",
                                args, tw::cli::bench_command);
  add_inputs(*bench, args);
  bench->add_flag("--profile", args.bench.profile,
                  "List each kernel's time, GFLOP/s and fused nodes");
  bench->add_option("--trace", args.trace, "Write a timeline of the kernels, which Perfetto opens")
      ->type_name("FILE");
  bench->add_option("--seconds", args.bench.seconds, "How long to measure for")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();

  CLI::App* tune = add_command(
      app, "tune", "Search for faster kernels with the same bits, and keep them in the cache", args,
      tw::cli::tune_command);
  add_inputs(*tune, args);
  tune->add_option("--seconds", args.tuning_seconds, "How long to search for")
      ->capture_default_str();

  CLI::App* check = add_command(
      app, "check", "List a model's inputs and outputs, and all that blocks compiling it", args,
      tw::cli::check_command);

  CLI::App* show = add_command(app, "show", "Print a model at some stage of compilation", args,
                               tw::cli::show_command);
  show->add_option("--stage", args.stage, "What to print (default: graph, or a GPU's source)")
      ->check(CLI::IsMember(tw::stage_names()));
  for (CLI::App* command : {bench, check, show}) {
    add_context(*command, args);
    add_checkpoint_options(*command, args);
  }

  add_export(app, args);
  // The Python package's command runs this one itself, if it has a program.
  CLI::App* exec = app.add_subcommand(
      "exec", "Run a Python program with Tilewright in the place of onnxruntime");
  exec->add_option("program", "A script, or -m and a module; and then its arguments")->required();
  exec->prefix_command()->callback(
      [] { tw::fail("exec needs the command that the Python package installs"); });
  add_text_command(app, "generate", "Continue a text with a language model", args,
                   tw::cli::generate_command);
  CLI::App* chat = add_text_command(app, "chat", "Talk with a language model, a line at a time",
                                    args, tw::cli::chat_command);
  chat->add_option("--system", args.system, "The system message");
  chat->add_option("--image", args.images, "A picture to go with the first question")
      ->type_name("FILE")
      ->allow_extra_args(false);
  add_serve(app, args);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  return 0;
}

}  // namespace

int tilewright_main(int argc, char** argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("tilewright: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright: %s\n", error.what());
  }
  return 1;
}
