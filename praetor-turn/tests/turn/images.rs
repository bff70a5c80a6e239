//! Images and other binary files, in prompts and in the results of tools.

use crate::*;

/// The header and the end of a PNG, around so many bytes.
fn png(side: u32, padding: usize) -> Vec<u8> {
    let (start, end) = (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\0\0\0\0IEND\xae\x42\x60\x82");
    [&start[..], &side.to_be_bytes(), &side.to_be_bytes(), &vec![0; padding], end].concat()
}

/// Returns an image whose side is its input.
struct Draw;

#[async_trait]
impl Tool for Draw {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("draw", "", json!({}))
    }

    async fn call(&self, input: &Value, sandbox: &dyn Launcher) -> Result<String, String> {
        self.call_with_images(input, sandbox).await.map(ToolOutput::into_text)
    }

    async fn call_with_images(
        &self,
        input: &Value,
        _: &dyn Launcher,
    ) -> Result<ToolOutput, String> {
        let mut output = ToolOutput::default();
        output.push_image(Image::new(format!("d{input}"), &png(input.as_u64().unwrap() as u32, 9)));
        Ok(output)
    }
}

fn draw(side: u64) -> Result<Reply, AgentError> {
    Ok(Reply::default().call(ToolCall::new(side.to_string(), "draw", json!(side))))
}

/// Runs a turn whose prompt has an image of 2 MB. Returns the names of the images that are left.
async fn run_with_image(agent: Replies) -> (Vec<String>, Conversation, String) {
    let (log, mut conversation) = (EventLog::default(), Conversation::new());
    let tools: [Arc<dyn Tool>; 1] = [Arc::new(Draw)];
    let images = [Image::new("given", &png(2000, 2 << 20)).unwrap()];
    let turn = TurnBuilder::new("go").recorder(&log).tools(&tools).images(&images);
    turn.run(&agent, &mut conversation).await.unwrap();
    let images = conversation.messages().iter().flat_map(Message::images);
    let names = images.map(|image| image.name().to_owned()).collect();
    (names, conversation, log.others.into_inner().unwrap())
}

#[tokio::test]
async fn images_are_stored_count_by_their_pixels_and_stay_out_of_events() {
    let (names, conversation, events) = run_with_image(replies([draw(10)])).await;
    assert_eq!(names, ["given", "d10"]);
    assert!(conversation.messages().iter().map(Message::size).sum::<usize>() < 8000);
    assert!(
        events.contains("d10 is an image of 10 by 10") && !events.contains("iVBOR"),
        "{events}"
    );
    let stored = serde_json::to_string(&conversation).unwrap();
    assert_eq!(serde_json::from_str::<Conversation>(&stored).unwrap(), conversation);
}

#[tokio::test]
async fn the_oldest_images_of_tools_give_way_first() {
    let (names, conversation, _) = run_with_image(replies((1..=25).map(draw))).await;
    assert_eq!((names.len(), &names[..2]), (20, &["given".to_owned(), "d7".to_owned()][..]));
    assert!(format!("{conversation:?}").contains("[the image d6 is not shown]"));

    let (names, ..) = run_with_image(replies((2001..=2008).map(draw).chain([overflow()]))).await;
    assert!(names[0] == "given" && names.len() < 6 && names.contains(&"d2008".into()), "{names:?}");
    // With nothing else to drop, the prompt's own image goes.
    assert_eq!(run_with_image(replies([overflow()])).await.0, [""; 0]);
}

#[test]
fn a_file_is_text_an_image_or_only_a_name() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let jpeg = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x03\x01\x01\x11\0\xff\xda\0\x02scan\xff\xd9";
    let gif = b"GIF89a\x03\0\x02\0\0\0\0,data\0;";
    let webp = b"RIFF\x12\0\0\0WEBPVP8L\x05\0\0\0\x2f\x02\x40\0\0\0";
    let cases: [(&[u8], &str); 21] = [
        (b"", "text "),
        ("\u{feff}語\x1b[0m".as_bytes(), "text 語\x1b[0m"),
        (b"caf\xe9 \x80", "text café €"),
        (b"\xe8\xaa\x9e \xe9", "text 語 \u{fffd}"),
        (&utf16("\u{feff}語a"), "text 語a"),
        (&utf16("a語"), "text a語"),
        (b"\0a\0b", "text ab"),
        (b"GIF89a is a format", "text GIF89a is a format"),
        (&png(3, 9), "image/png f is an image of 3 by 3 pixels"),
        (jpeg, "image/jpeg f is an image of 3 by 2 pixels"),
        (gif, "image/gif f is an image of 3 by 2 pixels"),
        (webp, "image/webp f is an image of 3 by 2 pixels"),
        (&png(3, 99)[..60], "f is a damaged image"),
        (&jpeg[..22], "f is a damaged image"),
        (&gif[..16], "f is a damaged image"),
        (&webp[..25], "f is a damaged image"),
        (&png(8001, 9), "f is an image over the limit of 8,000"),
        (&png(3, 4 << 20), "f is an image over the limit of 3.75 MiB"),
        (b"%PDF-1.4\nplain", "f is a binary file"),
        (b"\0\x01\x02words and more words.", "f is a binary file"),
        (b"\x1f\x8b\x08\x08\xc3\x01\xee", "f is a binary file"),
    ];
    for (bytes, expected) in cases {
        let found = match FileContent::of("f", bytes) {
            FileContent::Text(text) => format!("text {text}"),
            FileContent::Binary(Ok(image)) => format!("{} {image}", image.media_type()),
            FileContent::Binary(Err(error)) => error.to_string(),
        };
        assert!(found.starts_with(expected), "{found:?} is not {expected:?}");
        // A file that is cut anywhere is judged without a panic.
        (0..bytes.len().min(64)).for_each(|end| drop(FileContent::of("f", &bytes[..end])));
    }
}
