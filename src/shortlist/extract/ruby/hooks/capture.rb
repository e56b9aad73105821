# Loaded into irb: appends each input and its outcome to the transcript.
require "irb"
require "json"

module Shortlist
  module Capture
    SETTINGS = JSON.parse(ENV.delete("SHORTLIST_IRB"))
    MAX_CAPTURED_LENGTH = 20_000
    # After an error, some versions of irb wrap the next input so that it sees that error in $!.
    WRAPPED_INPUT = /\Abegin ::Kernel\.raise _; rescue _\.class\n(.*)\nend\z/m

    class << self
      # What the current input has printed, or nil between inputs.
      attr_accessor :printed

      def normalize_text(text)
        text.to_s[0, MAX_CAPTURED_LENGTH].encode("UTF-8", invalid: :replace, undef: :replace).scrub
      end

      # Runs the block, which evaluates `source`, and appends the entry for it.
      def record_input(source)
        code = normalize_text(source[WRAPPED_INPUT, 1] || source).strip
        entry = { source: code, time: Time.now.to_f, cell: true }
        self.printed = +""
        value = yield
        entry[:printed] = printed
        self.printed = nil
        entry[:value] = (normalize_text(value.inspect) rescue nil) unless code.end_with?(";")
        value
      rescue Exception => e
        error = e.class.name || "Exception"
        entry.update(printed: printed, error: error, message: normalize_text(e.message))
        raise
      ensure
        self.printed = nil
        unless code.empty?
          File.write(SETTINGS["transcript"], "#{JSON.generate(entry)}\n", mode: "a")
        end
      end
    end

    module OutputTee
      def write(*parts)
        buffer = Capture.printed
        buffer << Capture.normalize_text(parts.join) if buffer && buffer.size < MAX_CAPTURED_LENGTH
        super
      end
    end

    module WorkSpace
      # The parameters differ between versions of irb. The input is the first string.
      def evaluate(*arguments, **options)
        source = arguments.find { |argument| argument.is_a?(String) }
        return super if Capture.printed || source.nil? || source.start_with?("_ = IRB", "_ = nil")

        Capture.record_input(source) { super }
      end
    end

    $stdout.singleton_class.prepend(OutputTee)
    IRB::WorkSpace.prepend(WorkSpace)
  end
end
