# Runs a candidate spec under RSpec: each example alone, then all in order, then all in reverse.
require "json"
require_relative "example"
require_relative "guard"

module Shortlist
  class Verifier
    def initialize(plan)
      @plan = plan
      $LOAD_PATH.unshift(File.join(plan["project"], "lib"), *plan["paths"])
      Guard.install_hooks(plan)
    end

    def run_examples
      load_spec
      examples = RSpec.world.all_examples
      batches = examples.map { |example| [[example], :itself] }
      batches += [[examples, :itself], [examples, :reverse]] if examples.size > 1
      batches.each do |batch, order|
        Process.wait(fork { run_batch(batch, order) })
        record_result(batch.first, "it ended the process") unless $?.success?
      end
    end

    private

    def load_spec
      File.write(@plan["results"], "")
      Dir.chdir(@plan["project"]) do
        Example.configure_rspec if @plan["origin"]
        Guard.with_observation(@plan["origin"] ? nil : {}) do
          eval(@plan["text"], TOPLEVEL_BINDING.dup, @plan["file"])
        end
        $LOAD_PATH.map! { |path| File.expand_path(path) }
      end
      RSpec::Matchers::BuiltIn::Eq.name # Autoload it once, and not in each fork.
    rescue Exception => e
      abort "#{e.class}: #{e.message.lines.first}"
    end

    # Examples copy their input files from the project, so they start there, under the guard.
    def run_batch(batch, order)
      Dir.chdir(@plan["project"])
      $stdout.reopen(File::NULL)
      RSpec.configuration.register_ordering(:global) { |list| list.public_send(order) }
      RSpec.world.example_groups.flat_map(&:descendants).each do |group|
        RSpec.world.filtered_examples[group] = group.examples & batch
      end
      RSpec.configuration.with_suite_hooks do
        Guard.with_observation({}) { RSpec.world.ordered_example_groups.each(&:run) }
      end
      batch.each { |example| record_result(example, describe_failure(example)) }
      exit!(0)
    end

    def describe_failure(example)
      error = example.exception
      return "#{error.class}: #{error.message.split.join(" ")}".scrub if error

      "it did not run" unless example.execution_result.status == :passed
    end

    def record_result(example, failure)
      groups = example.example_group.parent_groups.reverse.drop(@plan["depth"])
      name = [*groups.map(&:description), example.description].join(" / ")
      File.write(@plan["results"], "#{JSON.generate([name, failure])}\n", mode: "a")
    end
  end
end

Shortlist::Verifier.new(JSON.parse(File.read(ARGV.pop))).run_examples
